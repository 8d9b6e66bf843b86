"""Is the model healthy? The one place that says, from a snapshot's own figures.

"Healthy" needs evidence: recent events, enough recent labels, and a model that beats its baselines
on the measure that matters. Every way of falling short is a reason, with its own status.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_boost.monitor import tuning
from stream_boost.monitor.alarms import listed

# The most urgent first, each with its level and its headline.
STATUSES = {
    "alarm": ("alarm", "Alarm"),
    "stopped": ("caution", "Stopped"),
    "silent": ("caution", "Silent"),
    "paused": ("caution", "Not learning"),
    "labels_stopped": ("caution", "Labels stopped"),
    "weak": ("caution", "Weak"),
    "warming_up": ("unknown", "Warming up"),
    "unjudged": ("unknown", "Not yet judged"),
    "ok": ("ok", "Healthy"),
}
_OF_THE_MODEL = ("ranking", "recall", "concept")  # wrong answers matter more than shifted inputs

Data = Mapping[str, Any]
Reason = tuple[str, str]  # a status, and a sentence


def health(
    snapshot: Data,
    now: float | None = None,
    wall_time: float | None = None,
    age: float | None = None,
) -> dict[str, Any]:
    """Return the `status`, `level`, `headline` and `text`, with the `reasons` behind them.

    `now` is the present on the events' clock, and `wall_time` on that of the heartbeats. `age` is
    the seconds since the snapshot was written. Without them, the answer is as of the snapshot.
    """
    found = [
        *_alarms(snapshot),
        *_silence(snapshot, now, wall_time, age),
        *_learning(snapshot),
        *_quality(snapshot),
    ]
    reasons = [reason for reason in found if reason[0] != "ok"] or [
        *found,
        *_when_healthy(snapshot),
    ]
    reasons.sort(key=lambda reason: list(STATUSES).index(reason[0]))
    whole = _described(reasons[0][0], " ".join(text for _, text in reasons))
    return whole | {"reasons": [_described(*reason) for reason in reasons]}


def _described(status: str, text: str) -> dict[str, Any]:
    level, headline = STATUSES[status]
    return {"status": status, "level": level, "headline": headline, "text": text}


def _alarms(snapshot: Data) -> Iterator[Reason]:
    active = sorted(snapshot["active"], key=lambda a: (a["kind"] not in _OF_THE_MODEL, -a["row"]))
    for alarm in active[: tuning.SHOWN_NAMES]:
        message = alarm.get("message") or f"An alarm on {_subject(alarm)}."
        yield "alarm", f"{message} Active since event {alarm['row']:,}."
    if rest := active[tuning.SHOWN_NAMES :]:
        yield "alarm", f"Alarms are also active on {listed(list(map(_subject, rest)))}."


def _subject(alarm: Data) -> str:
    return alarm["kind"] if alarm["feature"] is None else alarm["feature"]


def _when_healthy(snapshot: Data) -> Iterator[Reason]:
    if (lag := _lag(snapshot)) > tuning.LABEL_SILENCE:
        yield "ok", f"Labels come late: the latest {lag:,} events are not judged yet."
    ended = (snapshot.get("last_alarm") or {}).get("ended_row")
    if ended is not None:
        yield "ok", f"No alarm has been active since event {ended:,}."
    else:
        yield (
            "ok",
            f"No alarm {'is active' if snapshot['totals']['alarms'] else 'has been raised'}.",
        )


def _silence(
    snapshot: Data, now: float | None, wall_time: float | None, age: float | None
) -> Iterator[Reason]:
    run, pace = snapshot.get("run") or {}, snapshot.get("pace") or {}
    if run.get("state") == "stopped":
        yield "stopped", f"The service was stopped at event {snapshot['row']:,}."
        return
    beat, seen_at = run.get("heartbeat"), run.get("seen_at") or 0.0
    if beat and wall_time is not None and wall_time - seen_at > tuning.OVERDUE * beat:
        since = _duration(wall_time - seen_at)
        yield "silent", f"The service has not reported for {since}, so it is dead or stuck."
        return
    quiet = run.get("idle") or 0.0
    if now is not None and snapshot["time"] is not None:
        quiet = max(quiet, now - snapshot["time"])
    # Without heartbeats, events are reported only at the end of their period.
    usual = pace.get("period_seconds") or 0.0
    longest = min(tuning.SILENT_PERIODS * usual, tuning.DAY + (0 if beat else usual))
    if quiet > max(tuning.EVENT_SILENCE, longest):
        yield "silent", f"No event has been reported for {_duration(quiet)}."
    elif not beat and age is not None and age > tuning.EVENT_SILENCE:
        yield "silent", f"No snapshot has been written for {_duration(age)}."


def _learning(snapshot: Data) -> Iterator[Reason]:
    if paused := snapshot.get("paused"):
        yield "paused", f"{paused[0].upper()}{paused[1:]}."
    if snapshot.get("warming_up"):
        yield (
            "warming_up",
            f"The monitor is building its reference, {_count(snapshot['row'], 'event')} in.",
        )
    pace = snapshot.get("pace") or {}
    if pace.get("last_label_row") is None:
        return
    limit = max(tuning.LABEL_SILENCE, tuning.OVERDUE * pace["usual_without_labels"])
    without_any = snapshot["row"] - pace["last_label_row"]
    without_many = pace["events_without_labels"]
    unknown = "so how the model does now is unknown"
    if without_any > limit:
        yield "labels_stopped", f"No label has come for {without_any:,} events, {unknown}."
    elif without_many > limit and pace["usual_without_labels"]:
        few = f"Under {tuning.STEP} labels have come in {without_many:,} events"
        yield "labels_stopped", f"{few}, {unknown}."
    elif (usual := pace.get("usual_lag")) is not None and _lag(
        snapshot
    ) > limit + tuning.OVERDUE * usual:
        behind = f"Labels have fallen {_lag(snapshot):,} events behind, where {usual:,.0f} is usual"
        yield "labels_stopped", f"{behind}, {unknown}."


def _lag(snapshot: Data) -> int:
    """The events since the newest that has lately been judged."""
    span = snapshot["recent"].get("span")
    return snapshot["row"] - span["to_row"] if span else 0


def _quality(snapshot: Data) -> Iterator[Reason]:
    recent, positive = snapshot["recent"], snapshot.get("positive") or {}
    judged = recent["labels"] - (recent.get("unanswered") or 0)
    unanswered, events = snapshot.get("unanswered_events") or 0, snapshot.get("events") or 0
    if 2 * unanswered > events:
        which = f"{unanswered:,} of the last {events:,} events" if events > 1 else "the last event"
        yield "unjudged", f"The model gave no prediction for {which}."
    if not judged:
        unknown = "so how well the model does is unknown"
        yield "unjudged", f"No recent prediction has a label yet, {unknown}."
    elif judged < tuning.LABELS_TO_JUDGE:
        needed = f"it takes {tuning.LABELS_TO_JUDGE} to judge the model"
        yield "unjudged", f"Only {_count(judged, 'recent prediction')} got a label, and {needed}."
    elif positive.get("is_rare"):
        yield _on_rare_class(recent, positive["class"], judged)
    else:
        yield _on_accuracy(recent, judged)
    by_class = recent.get("by_class") or {}
    if len(by_class) > 2:
        yield from _never_caught(by_class, positive)
    verdict = (recent.get("compare") or {}).get("verdict")
    if verdict and verdict["ahead"] == "incumbent" and not verdict["could_be_chance"]:
        yield "weak", verdict["text"]


def _never_caught(by_class: Data, positive: Data) -> Iterator[Reason]:
    """The positive class is judged by its alerts instead."""
    lost = {
        name: labels
        for name, (labels, right, _) in by_class.items()
        if labels >= tuning.NEVER_CAUGHT and not right and name != positive.get("class")
    }
    if lost:
        names = listed([f'"{name}"' for name in lost])
        yield (
            "weak",
            f"The model got none of the last {sum(lost.values()):,} cases of {names} right.",
        )


def _on_rare_class(recent: Data, name: str, judged: int) -> Reason:
    caught, positives = recent["caught"], recent["caught"] + recent["missed"]
    if positives < tuning.POSITIVES_TO_JUDGE or recent["auc"] is None:
        found = f'The last {judged:,} labels have {_count(positives, "case")} of "{name}"'
        if positives >= tuning.POSITIVES_TO_JUDGE:
            return "unjudged", f"{found} and nothing else, which tests nothing."
        return "unjudged", f"{found}, and it takes {tuning.POSITIVES_TO_JUDGE} to judge the model."
    chance, precision = positives / judged, recent["average_precision"]
    ranking = f"average precision is {precision:.3f}, where chance gets {chance:.3f}"
    catches = f'caught {caught or "none"} of the last {positives:,} cases of "{name}"'
    error = ((1 / positives + 1 / max(judged - positives, 1)) / 12) ** 0.5  # of a chance AUC
    is_clear = recent["auc"] - 0.5 > tuning.LEAST_LEAD * error
    least = min(tuning.LEAST_LIFT * chance, (1 + chance) / 2)
    if not is_clear or precision < least:
        return "weak", f"The model ranks little or no better than chance: {ranking}. It {catches}."
    if not caught:
        return "weak", f"The model {catches}; its {ranking}."
    false = _count(recent["false_alerts"], "false alert")
    if caught < least * (caught + recent["false_alerts"]):
        return "weak", f"The alerts are no better than chance: the model {catches}, with {false}."
    return "ok", f"The model {catches}, with {false}; {ranking}."


def _on_accuracy(recent: Data, judged: int) -> Reason:
    accuracy = recent["accuracy"]
    baseline, name = max(
        (recent["no_change_accuracy"] or 0.0, "no-change"),
        (recent["majority_accuracy"] or 0.0, "majority"),
    )
    if recent["majority_accuracy"] == 1 and accuracy == 1:
        return "unjudged", f"The last {judged:,} labels are all of one class, which tests nothing."
    error = ((accuracy * (1 - accuracy) + baseline * (1 - baseline)) / judged) ** 0.5
    is_clear = accuracy - baseline > tuning.LEAST_LEAD * error
    place = "above" if is_clear else "below" if accuracy < baseline else "not clearly above"
    ours = f"Accuracy over the last {judged:,} labels is {accuracy:.1%}"
    return "ok" if is_clear else "weak", f"{ours}, {place} the {name} baseline's {baseline:.1%}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _duration(seconds: float) -> str:
    for unit, size in (("days", tuning.DAY), ("hours", tuning.HOUR), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
