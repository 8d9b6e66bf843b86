import os
import re
import time
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.metrics import SnapshotCollector
from tests.dashboard.runs import STATES, fraud_run
from tests.dashboard.samples import alarm, append, catch_up, feature, lines, snapshot


@pytest.fixture
def scrape(tmp_path):
    """Append snapshots, and return {(name, *label values in the order of their names): value}."""
    follower, registry = Follower(tmp_path / "snapshots.jsonl"), CollectorRegistry()
    registry.register(SnapshotCollector(follower))

    def scrape(snapshots, *, finish_reading=True, age=0):
        append(follower.path, lines(snapshots))
        os.utime(follower.path, (0, time.time() - age))
        catch_up(follower) if finish_reading else next(follower.read_new())
        return {
            (name.removeprefix("stream_boost_"), *(labels[n] for n in sorted(labels))): value
            for family in text_string_to_metric_families(generate_latest(registry).decode())
            for name, labels, value, *_ in family.samples
        }

    return scrape


def test_metrics_hold_the_latest_snapshot_and_omit_what_is_undefined(scrape):
    name = 'a"b}\n\\'
    latest = snapshot(1, accuracy=0.7, active=[alarm(150)], features={name: feature(0.25)})
    values = scrape([latest, snapshot(0)])
    assert values["accuracy", "default"] == 0.7
    assert values["events_total", "default"] == 200
    assert values["feature_distance", name, "default"] == 0.25
    assert values["active_alarms", "default", "feature"] == 1
    assert values["active_alarms", "default", "concept"] == 0
    assert ("auc", "default") not in values


@pytest.mark.parametrize("status", STATES)
def test_each_status_is_exported_and_only_one_is_healthy(scrape, status):
    values = scrape(STATES[status]())
    assert values["status", "default", status] == values["keys", status] == 1
    assert values["healthy", "default"] == values["status", "default", "ok"] == (status == "ok")


def test_a_key_goes_silent_while_another_writes(scrape):
    scrape([snapshot(0, key="north"), snapshot(0, key="south")], age=3600)
    values = scrape([snapshot(1, key="north")])
    assert (values["healthy", "north"], values["healthy", "south"]) == (1, 0)
    assert values["status", "south", "silent"] == 1


def test_a_rare_class_is_exported_as_the_tiles_show_it(scrape):
    snapshots, _ = fraud_run()
    values, recent = scrape(snapshots), snapshots[-1]["recent"]
    for name in ("caught", "missed", "false_alerts"):
        assert values[f"recent_{name}", "fraud", "default"] == recent[name] > 0
        assert values[f"{name}_total", "fraud", "default"] == snapshots[-1]["totals"][name]
    labels, right, predicted = recent["by_class"]["fraud"]
    assert values["recall", "fraud", "default"] == right / labels
    assert values["precision", "fraud", "default"] == right / predicted
    assert values["daily_alerts", "fraud", "default"] == recent["alerts_per_day"]
    assert values["average_precision", "default"] == recent["average_precision"]
    assert values["incumbent_verdict", "default"] == 1


def test_a_null_in_any_place_costs_no_other_key(scrape):
    def with_a_null(fields):
        for name, value in fields.items():
            yield fields | {name: None}
            if isinstance(value, dict) and name not in ("performance", "totals"):
                yield from (fields | {name: part} for part in with_a_null(value))

    damaged = list(with_a_null(fraud_run()[0][-1] | {"time": None}))
    scrape([snapshot(0, key="whole")])
    for start in range(0, len(damaged), 40):  # within the keys that get series
        batch = enumerate(damaged[start : start + 40])
        values = scrape(each | {"key": n, "index": start} for n, each in batch)
        assert values["healthy", "whole"] == 1


def test_a_heartbeat_takes_no_series_away(scrape):
    idle = {"row": 100, "events": 0, "judged": [], "features": {}, "estimated_accuracy": None}
    assert scrape([snapshot(0)]).keys() == scrape([snapshot(1, **idle)]).keys()


def test_old_snapshots_are_not_exported_while_loading(scrape):
    values = scrape([snapshot(0, active=[alarm(5)]), snapshot(1)], finish_reading=False)
    assert values == {("loading",): 1, ("skipped_lines_total",): 0}


def test_series_stay_bounded_over_time_as_features_come_and_go(scrape):
    seen = set()
    for index in range(10):
        features = {f"word {index} {n}": feature() for n in range(20)}
        seen |= set(scrape([snapshot(index, features=features)]))
    assert sum(name == "feature_distance" for name, *_ in seen) == 50


def test_an_alarm_on_a_key_without_series_is_still_counted(scrape):
    values = scrape(snapshot(0, key=key, active=[alarm(5)] * (key in (0, 70))) for key in range(80))
    assert sum(name == "accuracy" for name, *_ in values) == 50
    assert (values["keys", "alarm"], values["keys", "ok"]) == (2, 78)
    assert values["unlabelled_keys_in_alarm",] == 1


def test_the_manual_lists_exactly_the_metrics_exported(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "dashboard.md").read_text(encoding="utf-8")
    rows = manual.split("| Metric |")[1].split("\n\n")[0].splitlines()[2:]
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    exported = generate_latest(SnapshotCollector(catch_up(Follower(tmp_path)))).decode()
    assert listed == set(re.findall(r"# TYPE stream_boost_(\w+)", exported))
