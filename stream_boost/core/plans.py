"""What a model is made of, as plain data that checks itself and is saved with the model."""

from dataclasses import dataclass

from stream_boost.core import state as check
from stream_boost.core.state import State

ALGORITHMS = ("discrete", "real", "logistic")
MAX_BINS = 255
MAX_DEPTH = 64
MAX_ROUNDS = 1_000_000
MAX_ONLINE_MODELS = 1_000
MAX_WINDOW = 100_000_000
MAX_WINDOWS = MAX_RATES = 8
MAX_RATE = 1e3


@dataclass(frozen=True)
class Settings:
    """Everything about a fit but its rows."""

    algorithm: str
    n_rounds: int
    max_depth: int
    learning_rate: float
    max_bins: int
    max_features: float  # the share of slots tried at each node
    max_samples: int | None  # about how many rows a split search may see; None is all, exactly
    seed: int = 0
    min_leaf_weight: float = 0.0  # a share of the boosting weight

    def __post_init__(self) -> None:
        check.require(self.algorithm in ALGORITHMS, "algorithm")
        check.integer(self.n_rounds, "n_rounds", 1, MAX_ROUNDS)
        check.integer(self.max_depth, "max_depth", 1, MAX_DEPTH)
        check.number(self.learning_rate, "learning_rate", 0, MAX_RATE)
        check.integer(self.max_bins, "max_bins", 2, MAX_BINS)
        check.number(self.max_features, "max_features", 0, 1)
        check.number(self.min_leaf_weight, "min_leaf_weight", 0, 0.5)
        check.integer(1 if self.max_samples is None else self.max_samples, "max_samples", 1)
        check.integer(self.seed, "seed", 0, 2**63 - 1)


@dataclass(frozen=True)
class WindowPlan:
    size: int
    refit_every: int
    settings: Settings
    rates: tuple[float, ...]  # of the leaves' refresh
    half_life: float | None  # of a row's weight, as a share of the window
    first_fit: int  # events
    max_age: float | None = None  # seconds
    thinned: bool = False  # whether it skips most of the events that were no surprise

    def __post_init__(self) -> None:
        check.integer(self.size, "size", 1, MAX_WINDOW)
        check.integer(self.refit_every, "refit_every", 1)
        check.integer(len(self.rates), "rates", 1, MAX_RATES)
        for rate in self.rates:
            check.number(rate, "rates", 0, MAX_RATE)
        check.number(self.half_life or 1, "half_life", 0)
        check.integer(self.first_fit, "first_fit", 1)
        check.number(self.max_age or 1, "max_age", 0)


@dataclass(frozen=True)
class OnlinePlan:
    n_models: int
    adaptive: bool
    seed: int

    def __post_init__(self) -> None:
        check.integer(self.n_models, "n_models", 1, MAX_ONLINE_MODELS)
        check.integer(self.seed, "seed", 0, 2**63 - 1)


@dataclass(frozen=True)
class Recipe:
    windows: tuple[WindowPlan, ...] = ()
    online: OnlinePlan | None = None
    linear: bool = False
    stacked: bool = True  # if not, the first opinion is the answer
    seed: int = 0

    def __post_init__(self) -> None:
        check.integer(len(self.windows), "windows", 0 if self.online else 1, MAX_WINDOWS)
        check.integer(self.seed, "seed", 0, 2**63 - 1)

    def to_state(self) -> State:
        windows = [{**vars(plan), "settings": {**vars(plan.settings)}} for plan in self.windows]
        return {**vars(self), "windows": windows, "online": self.online and {**vars(self.online)}}

    @staticmethod
    def from_state(state: State) -> "Recipe":
        windows = tuple(
            WindowPlan(**{**plan, "settings": Settings(**plan["settings"])})
            for plan in state["windows"]
        )
        online = OnlinePlan(**state["online"]) if state["online"] else None
        return Recipe(**{**state, "windows": windows, "online": online})
