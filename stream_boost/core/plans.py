"""What a fit and a window are asked to do. Both are stored with the model."""

from typing import Annotated, Literal, NamedTuple

from stream_boost.core.records import LARGEST_COUNT, Between

ALGORITHMS = ("discrete", "real", "logistic")
MAX_BINS = 255
MAX_DEPTH = 64
MAX_ROUNDS = 1_000_000
MAX_ONLINE_MODELS = 1_000
MAX_WINDOW = 100_000_000
MAX_RATES = 8
MAX_RATE = 1e3

Seed = Annotated[int, Between(ge=0, le=2**63 - 1)]
_Rate = Annotated[float, Between(ge=0, le=MAX_RATE)]
_AtLeastOne = Annotated[int, Between(ge=1, le=LARGEST_COUNT)]
_Positive = Annotated[float, Between(gt=0)]


class Settings(NamedTuple):
    """Everything about a fit but its rows."""

    algorithm: Literal["discrete", "real", "logistic"]
    n_rounds: Annotated[int, Between(ge=1, le=MAX_ROUNDS)]
    max_depth: Annotated[int, Between(ge=1, le=MAX_DEPTH)]
    learning_rate: _Rate
    max_bins: Annotated[int, Between(ge=2, le=MAX_BINS)]
    max_features: Annotated[float, Between(ge=0, le=1)]  # the share of slots tried at each node
    max_samples: _AtLeastOne | None  # about how many rows a split search sees; None is all, exactly
    seed: Seed = 0
    min_leaf_weight: Annotated[float, Between(ge=0, le=0.5)] = 0.0  # a share of the weight


class WindowPlan(NamedTuple):
    """Which rows a window fits, and how often."""

    size: Annotated[int, Between(ge=1, le=MAX_WINDOW)]
    refit_every: _AtLeastOne
    settings: Settings
    rates: Annotated[tuple[_Rate, ...], Between(min_length=1, max_length=MAX_RATES)]  # of refresh
    half_life: _Positive | None  # of a row's weight, as a share of the window
    first_fit: _AtLeastOne  # events
    max_age: _Positive | None = None  # seconds
    thinned: bool = False  # whether it skips most of the events that were no surprise
