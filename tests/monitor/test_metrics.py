import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from stream_boost.monitor import DriftMonitor
from tests.monitor.streams import CLASSES, feed, named, steady, watch


def scored(probabilities, classes, labels):
    monitor = DriftMonitor()
    monitor.observe_many([{}] * len(labels), probabilities, classes, labels)
    return monitor.totals()


def test_two_class_metrics_agree_with_scikit_learn():
    _, probabilities, y = steady(5000)
    got = scored(probabilities, CLASSES, y)
    chance, predicted = probabilities[:, 1], probabilities[:, 1] > 0.5
    assert got["accuracy"] == metrics.accuracy_score(y, predicted)
    assert got["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert got["log_loss"] == pytest.approx(metrics.log_loss(y, chance))
    assert got["auc"] == pytest.approx(metrics.roc_auc_score(y, chance), abs=1e-4)
    assert got["average_precision"] == pytest.approx(
        metrics.average_precision_score(y, chance), abs=1e-3
    )
    assert got["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert got["no_change_accuracy"] == np.sum(y[1:] == y[:-1]) / len(y)
    assert got["majority_accuracy"] == pytest.approx(max(y.mean(), 1 - y.mean()))


@pytest.mark.parametrize("classes", [["fraud", "ok"], ["ok", "fraud"]])
def test_a_rare_class_is_the_positive_one_and_tiny_probabilities_keep_their_order(classes):
    rng = np.random.default_rng(0)
    fraud = rng.random(20_000) < 0.02
    chance = np.exp(-40 + 3 * rng.normal(size=len(fraud)) + 6 * fraud)
    columns = {"fraud": chance, "ok": 1 - chance}
    matrix = np.column_stack([columns[label] for label in classes])
    got = scored(matrix, classes, np.where(fraud, "fraud", "ok"))
    assert got["positive_class"] == "fraud"
    assert got["auc"] == pytest.approx(metrics.roc_auc_score(fraud, chance), abs=1e-3)
    assert got["average_precision"] == pytest.approx(
        metrics.average_precision_score(fraud, chance), abs=0.02
    )


@pytest.mark.parametrize("n_classes", [5, 40])
def test_many_class_metrics_agree_with_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(n_classes), 3000)
    y, predicted = rng.integers(n_classes, size=3000), probabilities.argmax(axis=1)
    got = scored(probabilities, range(n_classes), y)
    assert got["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert got["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    assert got["auc"] is None
    confusion = metrics.confusion_matrix(y, predicted).tolist()
    assert got["confusion"] == (confusion if n_classes <= 20 else None)

    labels, right, predictions = np.array([got["by_class"][str(c)] for c in range(n_classes)]).T
    assert right / labels == pytest.approx(metrics.recall_score(y, predicted, average=None))
    assert right / predictions == pytest.approx(metrics.precision_score(y, predicted, average=None))
    errors = np.array(confusion) * (1 - np.eye(n_classes))
    assert got["errors"] == errors.sum()
    assert [n for *_, n in got["confusions"]] == sorted(errors.ravel(), reverse=True)[:20]
    assert all(errors[int(true), int(said)] == n for true, said, n in got["confusions"])


def test_lately_has_its_own_confusions_and_a_pooled_majority():
    early = [({}, {"abcdefg"[row % 7]: 1.0}, "abcdefg"[(row + 1) % 7]) for row in range(3000)]
    late = [({}, {"f": 1.0}, "fg"[row // 500 % 2]) for row in range(3000)]
    last = feed(DriftMonitor(), early + late)[-1]
    assert last["recent"]["confusions"] == [["g", "f", 1000]]
    assert (last["recent"]["majority_accuracy"], last["recent"]["span"]["from_row"]) == (0.5, 4001)
    assert sum(n for *_, n in last["totals"]["confusions"]) == last["totals"]["errors"] == 4500


def test_600_classes_are_watched_to_the_end():
    rng = np.random.default_rng(0)
    y, x = rng.integers(600, size=4000), rng.normal(size=4000) + (np.arange(4000) >= 3000)
    monitor = DriftMonitor()
    last = monitor.observe_many(pa.table({"x": x}), np.eye(600)[y], range(600), y)[-1]
    assert named(monitor.alarms) == [("feature", "x")]
    assert (len(last["totals"]["by_class"]), last["totals"]["accuracy"]) == (100, 1)


def test_classes_that_come_and_go_are_let_go():
    monitor, snapshots = DriftMonitor(), []
    for row in range(16_000):
        snapshots += monitor.observe({}, {row // 5: 1.0}, id=row)
        if row >= 30:
            snapshots += monitor.label(row - 30, (row - 29) // 5)
        if row == 12_345:
            monitor = DriftMonitor.from_bytes(monitor.to_bytes())
    last = snapshots[-1]
    assert max(len(snapshot["classes"]) for snapshot in snapshots) < 2000
    assert last["totals"]["accuracy"] == pytest.approx(0.8, abs=1e-3)
    assert all(int(true) == int(said) + 1 for true, said, _ in last["totals"]["confusions"])


def test_calibration_sets_confidence_beside_accuracy():
    got = scored([[0.95, 0.05]] * 4 + [[0.35, 0.65]] * 4, "ab", "aaab" + "bbaa")
    assert np.allclose(got["calibration"], [[0.65, 0.5, 4], [0.95, 0.75, 4]])
    assert got["calibration_error"] == pytest.approx((0.15 + 0.2) / 2)


def test_an_event_with_no_prediction_judges_neither_the_model_nor_the_baselines():
    monitor = DriftMonitor(period=3)
    rows = [({}, {}, "b")] * 4 + [({}, {"a": 1.0}, "a")] * 2
    first, second = feed(monitor, rows)
    assert (first["performance"]["unanswered"], first["performance"]["accuracy"]) == (3, None)
    assert first["performance"]["majority_accuracy"] is None
    reopened = DriftMonitor.from_bytes(monitor.to_bytes())
    for got in (second["performance"], second["totals"], reopened.totals()):
        assert got["labels"] - got["unanswered"] == 2
        assert (got["accuracy"], got["majority_accuracy"], got["no_change_accuracy"]) == (1, 1, 0.5)
        assert got["log_loss"] == 0


def test_each_period_has_its_own_metrics_and_totals_have_all():
    stream = steady(1200)
    monitor, snapshots = watch(stream)
    hits = stream.probabilities.argmax(axis=1) == stream.labels
    assert [s["events"] for s in snapshots] == [500, 500, 200]
    assert [s["performance"]["accuracy"] for s in snapshots] == pytest.approx(
        [part.mean() for part in np.split(hits, [500, 1000])]
    )
    assert monitor.totals() == scored(stream.probabilities, CLASSES, stream.labels)


def test_a_period_with_one_class_has_a_full_confusion_matrix_and_null_for_the_undefined():
    served = {"a": 0.8, "b": 0.2}
    rows = [({}, served, "b")] * 10 + [({}, served, "a")] * 10
    last = feed(DriftMonitor(period=10), rows)[-1]
    performance = json.loads(json.dumps(last, allow_nan=False))["performance"]
    assert performance["confusion"] == [[10, 0], [0, 0]]
    assert performance["auc"] is performance["average_precision"] is None
    assert performance["balanced_accuracy"] is None


def test_a_model_that_has_predicted_nothing_has_no_estimated_accuracy():
    first, second = feed(DriftMonitor(period=2), [({}, {})] * 3 + [({}, {"a": 0.9})])
    assert (first["estimated_accuracy"], second["estimated_accuracy"]) == (None, 0.9)


def test_accuracy_is_estimated_while_there_are_no_labels():
    stream = steady(500)
    (snapshot,) = feed(DriftMonitor(), [row[:2] for row in stream.rows()])
    assert (snapshot["waiting"], snapshot["performance"]["accuracy"]) == (500, None)
    accuracy = np.mean(stream.probabilities.argmax(axis=1) == stream.labels)
    assert snapshot["estimated_accuracy"] == pytest.approx(accuracy, abs=0.04)
