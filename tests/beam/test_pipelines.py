"""The programs in pipelines/, and Beam YAML."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from apache_beam.yaml import main as yaml_main
from apache_beam.yaml.yaml_provider import parse_providers
from apache_beam.yaml.yaml_transform import YamlTransform
from river import datasets

from pipelines import (
    kafka_to_kafka,
    learn_from_replay,
    monitor_drift,
    retrain_on_windows,
    score_files,
)
from stream_boost.dashboard.snapshots import parse
from stream_boost.estimators.blended import StreamBoostClassifier
from tests.beam.running import run
from tests.beam.streams import events, plain_loop, with_late_labels

YAML = Path(score_files.__file__).with_name("learn_and_score.yaml")


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(pattern):
    return [json.loads(line) for f in Path().glob(pattern) for line in f.read_text().splitlines()]


def test_score_files():
    score_files.main([])
    assert len(read("scored-predictions-*")) == 625

    Path("events.jsonl").write_text('{"n": 7, "https": 1}\n{"n": 8, "https": [1]}\n')
    score_files.main(["--model=scored-example.sb", "--input=*ts.jsonl", "--id=n", "--output=own"])
    assert [row["id"] for row in read("own-predictions-*")] == ["7"]
    assert [row["original"] for row in read("own-rejected-*")] == ['{"n": 8, "https": [1]}']


def test_learn_from_replay(capsys):
    learn_from_replay.main([])
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    records = [
        {"shop": None, "id": n, "time": n, "label": y, **x}
        for n, (x, y) in enumerate(datasets.Phishing())
    ]
    expected = plain_loop(with_late_labels(records, 50), StreamBoostClassifier)
    assert {row["id"]: row["probabilities"] for row in rows} == expected


def test_retrain_on_windows():
    retrain_on_windows.main([])
    labels = {str(record["id"]): record["label"] for record in retrain_on_windows.make_example()}
    rows = read("retrained-predictions-*")
    assert sorted(row["time"] for row in rows if row["label"] is None) == list(range(250))
    adapted = [row["label"] == str(labels[row["id"]]) for row in rows if row["time"] >= 3000]
    assert sum(adapted) > 0.93 * 1000


def test_monitor_drift():
    monitor_drift.main([])
    snapshots = read("snapshots.jsonl")
    assert {parse(json.dumps(each).encode()).key for each in snapshots} == {"north", "south"}
    alarms = {(each["key"], alarm["feature"]) for each in snapshots for alarm in each["alarms"]}
    assert ("south", "price") in alarms
    assert ("north", "price") not in alarms


def test_kafka_to_kafka(capsys):
    kafka_to_kafka.main([])
    assert capsys.readouterr().out == "Wrote 1250 predictions\n"


def test_the_yaml_pipeline():
    pq.write_table(pa.Table.from_pylist(events(250)), "events.parquet")
    yaml_main.run([f"--yaml_pipeline_file={YAML}", "--runner=FnApiRunner"])
    rows = pq.read_table(*Path().glob("predictions*")).to_pylist()
    assert sorted(row["time"] for row in rows if row["label"]) == list(range(100, 250))
    assert len({row["model_version"] for row in rows}) == 3


def test_window_training_from_yaml():
    spec = {"type": "TrainOnWindows", "config": {"size": 50, "time": "time"}}
    providers = parse_providers(str(YAML), yaml.safe_load(YAML.read_text())["providers"])
    transform = YamlTransform(yaml.dump(spec), providers=providers)
    out = run(transform, events(100))
    assert sorted(row.last_label_time for row in out.models) == [49, 99]
