"""ScoreAndLearn with LiveModel's options: history, label policies and alerts."""

import json
import logging

import apache_beam as beam
import pyarrow.parquet
import pytest

from stream_boost import LiveModel, OnlineAdaBoostClassifier, load, loads
from stream_boost.beam import (
    Decision,
    Prediction,
    Score,
    ScoreAndLearn,
    journal,
    saved_path,
    to_json,
)
from stream_boost.beam.journal import LaneCache
from tests.beam.running import run
from tests.beam.streams import FIELDS, by_id, chunks, events, features, with_late_labels
from tests.beam.test_state import Key
from tests.serving.payments import OPTIONS, as_they_come, live_loop, payments

RECORDS = as_they_come(payments(600))
NAMES = {"id": "id", "time": "time"}


def online(**options):
    return LiveModel(OnlineAdaBoostClassifier(), **options)


def decided(rows):
    return [({str(y): p for y, p in row.probabilities.items()}, row.alert) for row in rows]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_key_goes_on_from_a_live_model_with_its_waiting_events_and_alerts(tmp_path, as_file):
    live = online(**OPTIONS)
    live_loop(RECORDS[:400], live)
    live.save(tmp_path / "live.sb")
    out = run(ScoreAndLearn(tmp_path / "live.sb" if as_file else live, **NAMES), RECORDS[400:])
    before = live.counts
    assert decided(out.predictions) == decided(live_loop(RECORDS[400:], live))
    for name in ("scored", "learned", "defaulted"):
        assert out.counts[name] == live.counts[name] - before[name] > 0


def test_a_new_pipeline_goes_on_from_the_states_that_another_saved(tmp_path):
    records = [record | {"shop": "north"} for record in RECORDS]
    run(ScoreAndLearn("online", **FIELDS, **OPTIONS, save_to=tmp_path), records[:400])
    assert load(saved_path(tmp_path, "north")).time == "time"
    new_key = [record | {"shop": "south"} for record in RECORDS[:50]]
    resumed = ScoreAndLearn(online(**OPTIONS), **FIELDS, resume_from=tmp_path)
    rows = run(resumed, records[400:] + new_key).predictions
    live = online(**OPTIONS)
    live_loop(RECORDS[:400], live)
    for key, expected in (
        ("north", live_loop(RECORDS[400:], live)),
        ("south", live_loop(RECORDS[:50], online(**OPTIONS))),
    ):
        assert decided(row for row in rows if row.key == key) == decided(expected)

    with pytest.raises(ValueError, match="different folders"):
        ScoreAndLearn(save_to=f"{tmp_path}/", resume_from=tmp_path)
    with pytest.raises(ValueError, match="holds no saved model"):
        ScoreAndLearn(resume_from=tmp_path / "typo")


def test_alerts_that_the_rows_have_no_field_for_are_not_dropped_in_silence():
    with pytest.raises(ValueError, match="raises alerts"):
        Key(model=lambda key: online(**OPTIONS)).new_lane()
    key = Key(model=lambda key: online(**OPTIONS), positive=1, alerts_per_day=8)
    assert type(key.feed([RECORDS[0] | {"shop": "north"}])[0]) is Decision


def test_a_live_models_alerts_may_change():
    out = run(ScoreAndLearn(online(**OPTIONS), **NAMES, threshold=0.3), RECORDS)
    alerts = [row.alert for row in out.predictions]
    assert alerts == [row.probabilities.get("1", 0) >= 0.3 for row in out.predictions]
    assert any(alerts)


@pytest.mark.parametrize(
    ("saved", "options", "words"),
    [
        (OPTIONS, {"entities": ["customer"]}, "started with entities="),
        (OPTIONS, {"label_wait": 5}, "started with label_wait="),
        ({"time": "when"}, {}, "pass time='when'"),
        (None, {"entities": ["shop"], "key": "shop"}, "both the key and an entity"),
        (None, {"default_label": 0}, "label_wait"),
        (None, {"threshold": 0.5}, "positive"),
        (None, {"max_waiting": 0}, "max_waiting"),
    ],
)
def test_options_that_do_not_fit_fail_before_the_pipeline_runs(saved, options, words):
    with pytest.raises(ValueError, match=words):
        ScoreAndLearn("online" if saved is None else online(**saved), **options)


def test_runs_of_labelled_events_get_the_history_alerts_and_reasons_of_the_loop():
    records = events(400, shops=["north"])
    options = {"entities": ["colour"], "positive": "yes", "threshold": 0.7, "reasons": 2}
    out, live = run(ScoreAndLearn("online", **FIELDS, **options), records), online(**options)
    looped = [live.score(features(r), r["id"], r["time"], r["label"]) for r in records]
    assert decided(out.predictions) == decided(looped)
    reasons = [[(r.feature, r.contribution) for r in each.reasons] for each in out.predictions]
    assert reasons == [[(r.feature, r.contribution) for r in each.reasons] for each in looped]
    assert any(reasons)


def test_rows_have_alerts_only_when_asked_and_can_be_written(tmp_path):
    (plain,) = run(ScoreAndLearn("online", **NAMES, entities=["customer"]), RECORDS[:1]).predictions
    assert type(plain) is Prediction

    learn = ScoreAndLearn("online", **NAMES, **OPTIONS, reasons=2)
    alert = next(row for row in run(learn, RECORDS).predictions if row.reasons)
    assert type(alert) is Decision
    assert set(json.loads(to_json(alert))["reasons"][0]) == {"feature", "value", "contribution"}
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = (pipeline | beam.Create(RECORDS) | learn).predictions
        rows | beam.Reshuffle() | beam.io.WriteToParquet(str(tmp_path / "rows"))
    assert json.loads(to_json(alert))["reasons"] in (
        pyarrow.parquet.read_table(*tmp_path.glob("rows-*"))["reasons"].to_pylist()
    )


def test_a_model_is_published_with_its_history_and_score_refuses_it(tmp_path):
    (published,) = run(ScoreAndLearn("online", **NAMES, **OPTIONS), RECORDS).models
    frozen = loads(published.data)
    assert frozen.is_frozen
    assert (list(frozen.entities), frozen.model.version) == (OPTIONS["entities"], published.version)

    def score_with_published(records):
        return records | Score(models=records.pipeline | beam.Create([published]), **NAMES)

    (tmp_path / "live.sb").write_bytes(published.data)
    later = [RECORDS[0] | {"time": RECORDS[-1]["time"] + 1}]
    for score in (Score(tmp_path / "live.sb", **NAMES), score_with_published):
        with pytest.raises(Exception, match="history of 'customer', 'terminal'"):
            run(score, later)


def test_score_takes_a_live_model_with_no_entities(tmp_path):
    records, live = events(100), online(time="time")
    for record in records:
        live.score(features(record) | {"time": record["time"]}, label=record["label"])
    live.save(tmp_path / "live.sb")
    frozen = live.model.freeze()
    assert by_id(run(Score(tmp_path / "live.sb", **FIELDS), records).predictions) == {
        str(r["id"]): pytest.approx(frozen.predict_proba_one(features(r))) for r in records
    }


def test_lost_events_and_corrections_are_counted():
    records = with_late_labels(events(200, shops=["north"]), delay=500)
    counts = run(ScoreAndLearn("online", **FIELDS, max_waiting=50), records).counts
    assert 140 < counts["lost"] == 200 - counts["learned"] <= 150
    first = events(1)[0]
    out = run(ScoreAndLearn("online", **FIELDS), [first, first | {"time": 1, "label": "other"}])
    assert (out.counts["corrected"], out.counts["labels"], out.rejected) == (1, 1, [])


@pytest.mark.parametrize("log_bytes", [1000, 10**6])
def test_a_rebuilt_key_decides_the_same_and_warns_once(caplog, monkeypatch, log_bytes):
    monkeypatch.setattr(journal, "SMALLEST_LOG_BYTES", log_bytes)
    monkeypatch.setattr(journal, "LONGEST_REPLAYED_LOG_BYTES", log_bytes)

    launch = Key(model="online", **OPTIONS, max_waiting=100, monitor={"period": 90})

    def feed(rebuilt):
        key, rows = Key(), []
        key.new_learner = launch.new_learner
        caplog.clear()
        for bundle in chunks([record | {"shop": "north"} for record in RECORDS], 130):
            key.cache = LaneCache() if rebuilt else key.cache
            rows += [getattr(row, "value", row) for row in key.feed(bundle)]
        return rows, [r.message for r in caplog.records if r.levelno >= logging.WARNING]

    rows, warnings = feed(rebuilt=False)
    assert warnings
    assert feed(rebuilt=True) == (rows, warnings)
