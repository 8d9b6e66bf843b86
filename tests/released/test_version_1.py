"""All that version 0.1.0 stored opens whole, gives the answers that it gave, and goes on."""

import json
import math

import pytest

from stream_boost import DriftMonitor, load, loads
from stream_boost.dashboard.report import write_report
from tests.beam.test_state import Key
from tests.released import records

V1 = records.Release("v1")
STREAM_MODELS = [
    "blended",
    "blended_swept",
    "blended_unfitted",
    "blended_young",
    "windowed",
    "windowed_aged",
    "online",
    "online_paper",
    "online_balanced",
    "online_weighted",
]
BATCH_MODELS = ["batch_frame", "batch_array"]
FROZEN_MODELS = [
    "frozen_blended",
    "frozen_windowed",
    "frozen_windowed_aged",
    "frozen_online",
    "frozen_online_paper",
    "frozen_batch_frame",
    "frozen_batch_array",
    "frozen_fit_events",
]
QUESTIONS = (
    dict.fromkeys(STREAM_MODELS, records.stream_answers)
    | dict.fromkeys(BATCH_MODELS, records.batch_answers)
    | dict.fromkeys(FROZEN_MODELS, records.frozen_answers)
)


def assert_same(actual, recorded, path="answers"):
    """Equal to within 1e-9, except that a later release may add keys to a dict."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert key in actual, f"{path} lacks {key!r}"
            assert_same(actual[key], value, f"{path}[{key!r}]")
    elif isinstance(recorded, list | tuple):
        assert len(actual) == len(recorded), path
        for at, value in enumerate(recorded):
            assert_same(actual[at], value, f"{path}[{at}]")
    elif isinstance(recorded, float):
        assert math.isclose(actual, recorded, rel_tol=1e-9, abs_tol=1e-9), path
    else:
        assert actual == recorded, path


def quality(served, labels):
    pairs = list(zip(served, labels, strict=True))
    accuracy = sum(max(p, key=p.get, default=None) == y for p, y in pairs) / len(pairs)
    return accuracy, -sum(math.log(max(p.get(y, 0), 1e-3)) for p, y in pairs) / len(pairs)


def assert_as_good(served, recorded, labels):
    """A later release may learn a little differently, but not worse."""
    accuracy, log_loss = quality(served, labels)
    recorded_accuracy, recorded_log_loss = quality(recorded, labels)
    assert accuracy > recorded_accuracy - 0.025
    assert log_loss < 1.08 * recorded_log_loss


def test_every_model_file_is_tested():
    assert {path.name for path in V1.folder.glob("*.sb.xz")} == {f"{n}.sb.xz" for n in QUESTIONS}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_model_gives_its_answers_and_keeps_them_when_saved_again(name, tmp_path):
    record, path = V1.read_record(name), tmp_path / "model.sb"
    path.write_bytes(V1.read(f"{name}.sb"))
    model = load(path)
    assert_same(QUESTIONS[name](model, record["probes"]), record["answers"])
    model.save(path)
    assert_same(QUESTIONS[name](load(path), record["probes"]), record["answers"])


@pytest.mark.parametrize("name", FROZEN_MODELS)
def test_freezing_a_frozen_model_again_warns_that_it_still_lists_everything(name):
    model = loads(V1.read(f"{name}.sb"))
    for each in (model, loads(model.to_bytes())):
        with pytest.warns(UserWarning, match="lists every category"):
            assert each.freeze() is each


@pytest.mark.parametrize("name", STREAM_MODELS)
def test_a_stream_model_goes_on_learning(name):
    record, model = V1.read_record(name), loads(V1.read(f"{name}.sb"))
    further, saved_again = record["further"], loads(model.to_bytes())
    served = records.go_on(model, further)
    assert_as_good(served, record["served"], [event["y"] for event in further])
    assert model.n_events == record["answers"]["n_events"] + len(further)
    assert records.go_on(saved_again, further) == served
    assert loads(model.to_bytes()).n_events == model.n_events


def test_the_refit_that_was_under_way_is_finished_on_a_full_window():
    record, model = V1.read_record("blended"), loads(V1.read("blended.sb"))
    before = model.report()["windows"][-1]["fit"]
    records.go_on(model, record["further"])
    after = model.report()["windows"][-1]["fit"]
    assert after["at_event"] > before["at_event"]
    assert after["rows"] == 16_384


@pytest.mark.parametrize("name", BATCH_MODELS)
def test_a_batch_estimator_can_be_fitted_again(name):
    record, model = V1.read_record(name), loads(V1.read(f"{name}.sb"))
    X, y = records.as_table(record["rows"]), record["labels"]
    before = model.score(X, y)
    assert model.fit(X, y).score(X, y) > before


def test_a_monitor_gives_its_answers_and_keeps_them_when_saved_again():
    recorded = V1.read_record("monitor")["answers"]
    monitor = DriftMonitor.from_bytes(V1.read("monitor.bin"))
    assert_same(records.monitor_answers(monitor), recorded)
    assert_same(records.monitor_answers(DriftMonitor.from_bytes(monitor.to_bytes())), recorded)


def test_a_monitor_judges_the_events_that_waited():
    record, monitor = V1.read_record("monitor"), DriftMonitor.from_bytes(V1.read("monitor.bin"))
    for id, y in record["waiting"]:
        monitor.label(id, y)
    judged = monitor.totals()["labels"] - record["answers"]["totals"]["labels"]
    assert judged == len(record["waiting"]) > 0


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_monitor_goes_on_with_its_frozen_model_and_finds_the_next_drift(saved_again):
    record, monitor = V1.read_record("monitor"), DriftMonitor.from_bytes(V1.read("monitor.bin"))
    if saved_again:
        monitor = DriftMonitor.from_bytes(monitor.to_bytes())
    snapshots = records.watch(monitor, record["calls"])
    for snapshot, recorded in zip(snapshots[:2], record["snapshots"][:2], strict=True):
        assert snapshot["key"] == "north"
        assert snapshot["frozen_accuracy"] == pytest.approx(recorded["frozen_accuracy"], abs=1e-9)
    assert_same(monitor.totals(), record["after"]["totals"])
    new_alarms = monitor.alarms[len(record["answers"]["alarms"]) :]
    assert "concept" in [alarm["kind"] for alarm in new_alarms]


def parse_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def test_snapshots_make_a_report_with_their_alarms_alone_or_before_new_ones(tmp_path):
    record, monitor = V1.read_record("monitor"), DriftMonitor.from_bytes(V1.read("monitor.bin"))
    stored, page = parse_lines(V1.read("snapshots.jsonl")), tmp_path / "report.html"
    write_report(stored, page, title="Parcels")
    assert all(alarm["message"] in page.read_text() for alarm in record["answers"]["alarms"])
    write_report(stored + records.watch(monitor, record["calls"]), page, title="Parcels")
    assert all(alarm["message"] in page.read_text() for alarm in monitor.alarms)


@pytest.fixture
def folder(tmp_path):
    for name, data in V1.read_files("run").items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_a_run_folder_gives_its_answers_and_keeps_them_when_saved_again(folder):
    record = V1.read_record("run")
    probes, recorded = record["probes"], record["answers"]
    for _ in range(2):
        assert_same(records.stream_answers(load(folder / "model.sb"), probes), recorded)
        answers = records.run_command(folder, probes)
        assert_same([row["probabilities"] for row in answers], recorded["probabilities"])


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_run_folder_learns_what_waited(folder, saved_again):
    record, old = V1.read_record("run"), V1.read_files("run")
    if saved_again:
        records.run_command(folder, record["probes"][:1])
    lines = [{"id": id, "label": y} for id, y in record["waiting"]]
    lines.append({"id": record["early_id"], **record["probes"][0]})
    records.run_command(folder, lines)

    learned = record["answers"]["n_events"] + len(lines)
    assert load(folder / "model.sb").n_events == learned
    snapshots = (folder / "snapshots.jsonl").read_bytes()
    assert snapshots.startswith(old["snapshots.jsonl"])
    assert parse_lines(snapshots)[-1]["totals"]["labels"] == learned
    assert (folder / "rejects.jsonl").read_bytes() == old["rejects.jsonl"]


def test_a_run_folder_goes_on_learning(folder):
    record = V1.read_record("run")
    served = [row["probabilities"] for row in records.run_command(folder, record["further"])]
    assert_as_good(served, record["served"], record["labels"])
    assert load(folder / "model.sb").n_events == record["answers"]["n_events"] + len(served)


def beam_key(moment):
    files = V1.read_files("beam")
    head, log = (
        [data for name, data in files.items() if name.startswith(f"{moment}/{cell}/")]
        for cell in ("head", "log")
    )
    return Key(head, log, **records.BEAM_OPTIONS)


def test_a_beam_checkpoint_gives_its_answers():
    record = V1.read_record("beam")
    rows = beam_key("checkpoint").feed(record["probes"], hold=record["held"])
    assert_same(records.beam_predictions(rows), record["answers"])


@pytest.mark.parametrize("saved_again", [False, True])
def test_beam_state_replays_its_log_and_goes_on_with_what_was_held_or_waited(saved_again):
    record, key = V1.read_record("beam"), beam_key("log")
    rows = key.feed(record["further"][:100], hold=record["held"])
    if saved_again:
        key = Key(key.head.items, key.log.items, **records.BEAM_OPTIONS)
    rows += key.feed(record["further"][100:], finish=True)

    given, recorded = records.beam_predictions(rows), record["served"]
    assert [(row["id"], row["labels"]) for row in given] == [
        (row["id"], row["labels"]) for row in recorded
    ]
    served = ([row["probabilities"] for row in each] for each in (given, recorded))
    assert_as_good(*served, record["labels"])
    totals = records.beam_snapshots(rows)[-1]["totals"]
    assert totals["labels"] == record["totals"]["labels"]
    assert totals["accuracy"] == pytest.approx(record["totals"]["accuracy"], abs=0.005)
