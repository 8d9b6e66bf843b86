"""The parts of a monitor's snapshot that the dashboard reads, checked as they are parsed."""

import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

READABLE_VERSION = 2
MAX_LINE_BYTES = 8 * 2**20

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]  # the whole numbers that a browser holds
Status = Literal[
    "alarm", "stopped", "silent", "paused", "labels_stopped", "weak", "warming_up", "unjudged", "ok"
]
AlarmKind = Literal[
    "concept",
    "feature",
    "missing",
    "prediction",
    "label",
    "ranking",
    "recall",
    "alerts",
    "input",
    "learning",
]


class Performance(Struct):
    labels: Count
    accuracy: float | None = None
    no_change_accuracy: float | None = None
    majority_accuracy: float | None = None
    balanced_accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    calibration_error: float | None = None
    calibration: list[tuple[float, float, Count]] | None = None
    confusion: list[list[Count]] | None = None


class Totals(Performance):
    alarms: Count = 0


class Distribution(Struct, omit_defaults=True):
    """A feature, the predictions or the labels, in the reference and now."""

    state: str
    kind: str = "classes"
    distance: float | None = None
    missing: float | None = None
    reference_missing: float | None = None
    new_categories: Count = 0
    edges: list[float | None] | None = None
    categories: list[str] | None = None
    reference: list[float] | None = None
    current: list[float] | None = None


class Alarm(Struct):
    row: Count
    kind: AlarmKind
    feature: str | None
    time: float | None = None
    message: str | None = None  # absent from the entries of `Snapshot.active`

    @property
    def identity(self) -> tuple[int, str, str]:
        return self.row, self.kind, self.feature or ""


class Suspect(Struct):
    event: Count
    label: str
    weight: float | None


class Fit(Struct):
    rows: Count
    at_event: Count
    edges: list[float | None]
    training_error: float | None
    bound: float | None
    margins: list[float]
    suspects: list[Suspect]


class Window(Struct):
    size: Count
    share: float | None
    fit: Fit | None


class Member(Struct):
    share: float | None


class Booster(Struct):
    importances: dict[str, float | None] = {}
    windows: list[Window] = []
    online: Member | None = None
    linear: Member | None = None
    shares: dict[str, float | None] = {}  # of the blend, by member

    def __post_init__(self) -> None:
        if not self.shares:  # 0.1.0 gave them only within each member's entry
            others = {"online": self.online, "linear": self.linear}
            self.shares = {f"{window.size:,} rows": window.share for window in self.windows}
            self.shares |= {name: member.share for name, member in others.items() if member}


class _Versioned(Struct):
    version: int


class Snapshot(_Versioned):
    key: Any
    index: Count
    row: Count
    time: float | None
    events: Count
    waiting: int
    status: Status
    classes: list[str]
    performance: Performance
    estimated_accuracy: float | None
    frozen_accuracy: float | None
    totals: Totals
    features: dict[str, Distribution]
    features_omitted: Count
    predictions: Distribution
    labels: Distribution
    booster: Booster | None
    alarms: list[Alarm]
    active: list[Alarm]


def parse(line: bytes) -> Snapshot:
    """Read one line of a snapshot file, or raise a ValueError that says what is wrong with it."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"a snapshot may take at most {MAX_LINE_BYTES >> 20} MB")
    try:
        if b"\\ud" in line:  # users' text may hold half a surrogate pair, which is not UTF-8
            line = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        version = msgspec.json.decode(line, type=_Versioned).version
        if 1 <= version <= READABLE_VERSION:
            return msgspec.json.decode(line, type=Snapshot)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ValueError(f"not a snapshot ({error})") from error
    raise ValueError(
        f"the snapshot has version {version}, and this stream_boost reads version "
        f"{READABLE_VERSION}; upgrade stream_boost to open it"
    )
