"""The parts of a monitor's snapshot that the dashboard reads, checked as they are parsed.

docs/monitoring.md says what each field means. Fields with defaults are those that version 1 lacks,
or that may be undefined.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Struct

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]  # the whole numbers that a browser holds


class Span(Struct):
    """The first and the last of some events."""

    from_row: Count
    to_row: Count
    from_time: float | None = None
    to_time: float | None = None


class Contender(Struct):
    """The model or the incumbent, at an equal number of alerts."""

    average_precision: float | None = None
    auc: float | None = None
    caught: float | None = None
    missed: float | None = None
    false_alerts: float | None = None
    precision: float | None = None
    recall: float | None = None


class Verdict(Struct):
    text: str
    ahead: str | None = None
    could_be_chance: bool | None = None
    difference: float | None = None
    margin: float | None = None


class Comparison(Struct):
    column: str
    rows: Count
    model: Contender
    incumbent: Contender
    verdict: Verdict


class Scores(Struct):
    """How the model did on some labels: those of the period, the latest ones, or all."""

    labels: Count
    unanswered: Count = 0
    accuracy: float | None = None
    no_change_accuracy: float | None = None
    majority_accuracy: float | None = None
    balanced_accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    positive_class: str | None = None
    calibration_error: float | None = None
    calibration: list[tuple[float, float, Count]] | None = None
    confusion: list[list[Count]] | None = None
    caught: Count | None = None
    missed: Count | None = None
    false_alerts: Count | None = None
    alerts_per_day: float | None = None
    by_class: dict[str, tuple[Count, Count, Count | None]] = {}  # labels, right, predicted
    classes_omitted: Count = 0
    confusions: list[tuple[str, str, Count]] = []  # true, predicted, count
    errors: Count | None = None
    span: Span | None = None
    compare: Comparison | None = None

    @property
    def positives(self) -> int:
        return (self.caught or 0) + (self.missed or 0)


class Totals(Scores):
    alarms: Count = 0


class Judged(Span, kw_only=True):
    """Sums over those labels of a period that judge one stretch of events."""

    labels: Count
    right: float | None
    unchanged: float | None
    loss: float | None
    support: dict[str, Count]
    caught: Count | None = None
    missed: Count | None = None
    false_alerts: Count | None = None


class Positive(Struct):
    name: str = msgspec.field(name="class")
    is_rare: bool
    leads: bool
    alerts: Count | None = None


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


class Evidence(Struct):
    measure: str
    before: float | None
    after: float | None
    n_before: Count | None = None
    n_after: Count | None = None
    unit: str = "events"
    bins: list[str] = []
    reference: list[float | None] | None = None
    current: list[float | None] | None = None
    moved: list[Count] = []


class Alarm(Struct):
    row: Count
    kind: str
    feature: str | None
    time: float | None = None
    message: str | None = None
    evidence: Evidence | None = None
    distribution: Distribution | None = None  # all the evidence that version 1 has
    ended_row: Count | None = None  # only in `Snapshot.last_alarm`

    def __post_init__(self) -> None:
        if not self.message:  # version 1 gave an alarm's sentence only when it was raised
            subject = "" if self.feature is None else f" on {self.feature}"
            self.message = f"A {self.kind} alarm{subject}."

    @property
    def identity(self) -> tuple[int, str, str]:
        return self.row, self.kind, self.feature or ""


class Notice(Struct):
    kind: str
    row: Count
    message: str
    time: float | None = None
    at: float | None = None


class Run(Struct):
    id: str | None = None
    state: str | None = None
    heartbeat: float | None = None
    seen_at: float | None = None
    idle: float | None = None
    notices: list[Notice] = []


class Pace(Struct):
    period_seconds: float | None = None
    last_label_row: Count | None = None
    events_without_labels: Count | None = None
    usual_without_labels: float | None = None
    usual_lag: float | None = None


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


class Snapshot(Struct):
    version: int
    key: Any
    index: Count
    row: Count
    time: float | None
    events: Count
    waiting: int
    status: str
    classes: list[str]
    performance: Scores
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
    recent: Scores | None = None
    judged: list[Judged] = []
    positive: Positive | None = None
    run: Run = msgspec.field(default_factory=Run)
    pace: Pace | None = None
    paused: str | None = None
    warming_up: bool = False
    unanswered_events: Count = 0
    last_alarm: Alarm | None = None
