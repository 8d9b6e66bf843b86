"""The line at the top of the page: is the model still right, what changed, and when?"""

from stream_boost.dashboard.history import KeyHistory
from stream_boost.dashboard.snapshots import Alarm, Snapshot
from stream_boost.dashboard.timeline import Step

# A model can be poor from the start, with no change to raise an alarm.
WEAK_BY = 0.02
LABELS_TO_JUDGE = 1_000


def health(history: KeyHistory, latest: Snapshot, now: Step) -> dict[str, str]:
    if latest.active:
        return _line("alarm", "Alarm", _what_changed(history, latest.active))
    if latest.status == "warming_up":
        text = f"The monitor is building its reference, {latest.row:,} events in."
        return _line("caution", "Warming up", text)
    if shortfall := _shortfall(now):
        return _line("caution", "Weak", shortfall)
    text = "No alarm has been raised."
    if history.episodes:
        last = max(history.episodes.values(), key=lambda episode: episode.last_active)
        text = f"No alarm has been active since event {last.last_active:,}."
    if not latest.totals.labels:
        return _line("ok", "No drift", f"{text} No label has come, so accuracy is unknown.")
    return _line("ok", "Healthy", text)


def describe(alarm: Alarm) -> str:
    """The alarm's own sentence, or a short one if the snapshot that raised it is not at hand."""
    subject = "" if alarm.feature is None else f" on {alarm.feature}"
    return alarm.message or f"A {alarm.kind} alarm{subject}."


def _what_changed(history: KeyHistory, active: list[Alarm]) -> str:
    # Wrong predictions matter more than shifted inputs.
    alarm = max(active, key=lambda alarm: (alarm.kind == "concept", alarm.row))
    if alarm.identity in history.episodes:
        alarm = history.episodes[alarm.identity].alarm
    others = f", with {len(active) - 1} more" if len(active) > 1 else ""
    return f"{describe(alarm)} Active since event {alarm.row:,}{others}."


def _shortfall(now: Step) -> str | None:
    accuracy = now.mean("accuracy")
    baseline, name = max(
        (now.mean("no_change_accuracy") or 0.0, "no-change"),
        (now.mean("majority_accuracy") or 0.0, "majority"),
    )
    if accuracy is None or now.labels < LABELS_TO_JUDGE or accuracy >= baseline - WEAK_BY:
        return None
    return (
        f"No alarm is active, but accuracy over the last {now.labels:,} labels is {accuracy:.1%}, "
        f"below the {name} baseline's {baseline:.1%}."
    )


def _line(status: str, headline: str, text: str) -> dict[str, str]:
    return {"status": status, "headline": headline, "text": text}
