"""Entities' history, against the same features worked out from plain lists."""

import itertools
import math
import random
import statistics
from collections import defaultdict

import pandas as pd
import pytest

from stream_boost.core import tuning
from tests.live.streams import (
    DAY,
    ENTITIES,
    HOUR,
    POLICY,
    START,
    Row,
    calls,
    payments,
    play,
    quick,
    recording,
    served,
)

EARLIER = "customer's earlier events"
SHARE = f"customer's share of label fraud, last {tuning.LABEL_HALF_LIVES[0]}"


def faded_mean(values, memory):
    mean = statistics.fmean(values[:memory])
    for value in values[memory:]:
        mean += (value - mean) / memory
    return mean


def spread(values):
    total, kept = 0.0, 1 - 1 / tuning.SPREAD_VALUES
    for age, at in enumerate(range(len(values) - 1, 0, -1)):
        mean = faded_mean(values[:at], tuning.USUAL_VALUES)
        size = faded_mean(list(map(abs, values[:at])), tuning.USUAL_VALUES)
        total += (1 - kept) * kept**age * min(abs(values[at] - mean) / size, tuning.LARGEST_SWING)
    return total


def of_events(entity, earlier, now):
    features = {f"{entity}'s earlier events": min(len(earlier), tuning.MOST_COUNTED)}
    if gaps := [b.t - a.t for a, b in itertools.pairwise([*earlier, now])]:
        features[f"time since {entity}'s last event"] = gaps[-1]
        for n in tuning.GAP_MEMORIES:
            mean = faded_mean([math.log(gap + 1e-3) for gap in gaps], n)
            features[f"{entity}'s gap between events, last {n}"] = math.exp(mean)
    for name in ("amount", "age"):
        values = [row.x[name] for row in earlier if row.x[name] is not None]
        if values and now.x[name] is not None:
            mean = faded_mean(values, tuning.USUAL_VALUES)
            size = faded_mean(list(map(abs, values)), tuning.USUAL_VALUES)
            recent = faded_mean([*values, now.x[name]], n := tuning.RECENT_VALUES)
            features[f"{name} / {entity}'s mean"] = 1 + (now.x[name] - mean) / size
            features[f"{entity}'s last {n} of {name} / its mean"] = 1 + (recent - mean) / size
            features[f"{entity}'s recent spread of {name}"] = spread(values)
    return features


def of_labels(entity, labelled, now, classes):
    """`labelled` are the entity's events whose labels have come, which they did in order."""
    if not labelled:
        return {}
    last, features = labelled[-1].label, {}
    run = list(itertools.takewhile(lambda row: row.label == last, reversed(labelled)))
    sign = -1 if last == classes[0] else 1
    features[f"{entity}'s run of one label"] = sign * min(len(run), tuning.MOST_COUNTED)
    if last != classes[0]:
        features[f"time since {entity}'s run began"] = now.t - run[-1].t
    if len(classes) > 2:
        features[f"{entity}'s last label"] = last
    for label in classes[1 : 1 + tuning.HISTORY_CLASSES]:
        matches = [row.label == label for row in reversed(labelled)]
        for n in tuning.LABEL_HALF_LIVES:
            weights = [0.5 ** (age / n) for age in range(len(matches))]
            features[f"{entity}'s share of label {label}, last {n}"] = statistics.fmean(
                matches, weights
            )
        if times := [row.t for row in labelled if row.label == label]:
            features[f"time since {entity}'s last label {label}"] = now.t - times[-1]
    return features


def oracle(made, rows):
    by_id, classes = {row.id: row for row in rows}, []
    events, labelled = defaultdict(list), defaultdict(list)
    for name, *arguments in made:
        row = by_id[arguments[name == "score"]]
        keys = [(entity, row.x[entity]) for entity in ENTITIES if row.x[entity] is not None]
        if name == "label":
            classes += [row.label] * (row.label not in classes)
        else:
            stamp = pd.Timestamp(row.t, unit="s")
            hour = (stamp - stamp.normalize()) / pd.Timedelta(hours=1)
            features = {"hour of the day": hour, "day of the week": stamp.weekday()}
            for key in keys:
                features |= of_events(key[0], events[key], row)
                features |= of_labels(key[0], labelled[key], row, classes)
            yield features
        for key in keys:
            (labelled if name == "label" else events)[key].append(row)


@pytest.mark.parametrize("n_classes", [2, 3, tuning.HISTORY_CLASSES + 3])
@pytest.mark.parametrize("delay", [0, 6 * HOUR])
def test_each_event_is_shown_the_history_as_of_its_scoring(n_classes, delay):
    rng, live = random.Random(0), recording(entities=ENTITIES)
    rows = [
        row._replace(label=row.label and f"k{rng.randrange(n_classes)}", label_time=row.t + delay)
        for row in payments(600)
    ]
    play(live, made := calls(rows))
    for row, shown, expected in zip(rows, live.model.scored, oracle(made, rows), strict=True):
        added = {name: value for name, value in shown.items() if name not in row.x}
        for name in (f"{entity}'s last label" for entity in ENTITIES):
            assert added.pop(name, None) == expected.pop(name, None), row.id
        assert added == pytest.approx(expected, rel=1e-5, abs=1e-6), row.id


@pytest.mark.parametrize("options", [{"entities": ENTITIES}, POLICY], ids=["on arrival", "waiting"])
def test_an_event_is_learned_as_it_was_served(options):
    rows = [row._replace(x=row.x | {"n": n}) for n, row in enumerate(payments(500))]
    rows[300:] = [row._replace(x=row.x | {"tip": 1.5}) for row in rows[300:]]
    play(live := recording(**options), calls(rows))
    assert len(live.model.learned) > 350
    for x, _ in live.model.learned:
        assert x == live.model.scored[int(x["n"])]


def shown(live, customer, t, **arguments):
    live.score({"customer": customer}, t=t, **arguments)
    return live.model.scored[-1]


def test_the_history_has_a_label_as_soon_as_it_comes_though_the_model_waits():
    live = recording(entities=["customer"], label_wait=30 * DAY, default_label="ok")
    shown(live, "ann", START, id=1)
    live.label(1, "fraud", t=START + HOUR)
    x = shown(live, "ann", START + 2 * HOUR)
    assert (x[SHARE], x["time since customer's last label fraud"]) == (1, 2 * HOUR)
    assert live.model.learned == []


def test_silence_counts_as_the_default_after_the_usual_delay_of_other_labels():
    live = recording(entities=["customer"], label_wait=30 * DAY, default_label="ok")
    shown(live, "ann", START, id=1)
    shown(live, "bob", START, id=2)
    live.label(1, "fraud", t=START + 7 * DAY)
    assert SHARE not in shown(live, "bob", START + 6 * DAY)
    assert shown(live, "bob", START + 10 * DAY)[SHARE] == 0
    live.label(2, "fraud", t=START + 11 * DAY)
    assert shown(live, "bob", START + 12 * DAY)[SHARE] == pytest.approx(1)


@pytest.mark.parametrize("wrong", [1, 4, 5])
def test_a_correction_leaves_the_shares_as_if_the_label_had_been_right(wrong):
    labels, shares = ["ok", "fraud", "ok", "fraud", "ok", "fraud"], []
    for is_mistaken in (False, True):
        live = recording(entities=["customer"])
        for n, label in enumerate(labels):
            other = "ok" if label == "fraud" else "fraud"
            shown(live, "ann", n, id=n, label=other if is_mistaken and n == wrong else label)
        live.label(wrong, labels[wrong])
        shares.append({k: v for k, v in shown(live, "ann", 9).items() if "share" in k})
    assert shares[1] == pytest.approx(shares[0])
    assert SHARE in shares[0]


SPELLINGS = [7, "7", 7.0, "7.0", " 7 "]


def test_the_spellings_of_an_id_are_one_entity():
    live = recording(entities=["customer"])
    seen = [shown(live, id, t) for t, id in enumerate(SPELLINGS)]
    assert [x[EARLIER] for x in seen] == [0, 1, 2, 3, 4]
    assert len({x["customer"] for x in seen}) == 1


def test_ids_that_only_look_alike_are_different_entities():
    live, ids = recording(entities=["customer", "shop"]), [7, "007", 7.5, 2**60, 2**60 + 1, "7e0"]
    assert [shown(live, id, 0)[EARLIER] for id in ids] == [0] * len(ids)
    live.score({"shop": 7}, t=0)
    assert live.model.scored[-1]["shop's earlier events"] == 0


@pytest.mark.parametrize("spell", [float, str])
def test_a_frames_ids_are_the_same_entities_whatever_their_type(spell):
    rows, answers = payments(150), []
    for kind in (int, spell):
        live = quick(entities=["shop"])
        for part, its_kind in ((rows[:75], int), (rows[75:], kind)):
            X = pd.DataFrame([row.x for row in part]).astype({"shop": its_kind})
            batch = live.score_many(X, t=[r.t for r in part], labels=[r.label for r in part])
        answers.append(served(batch))
    assert answers[0] == answers[1]


@pytest.mark.parametrize("nothing", [None, math.nan, "", " "])
def test_events_without_the_entity_share_no_history(nothing):
    live = recording(entities=["customer"])
    for t in range(3):
        x = shown(live, nothing, t, label=t % 2)
    assert set(x) == {"hour of the day", "day of the week"}


def test_an_entity_that_no_event_has_is_reported(caplog):
    play(recording(entities=["custmer", "shop"]), calls(payments(600)))
    assert len(caplog.messages) == 1
    assert "'custmer'" in caplog.text


def test_without_times_the_history_measures_in_events():
    live = recording(entities=["customer"])
    seen = [shown(live, name, None) for name in ("ann", "bob", "bob", "ann")]
    assert seen[-1]["time since customer's last event"] == 3
    assert "hour of the day" not in seen[-1]


@pytest.mark.parametrize("wild", [math.inf, -math.inf, math.nan, "n/a"])
def test_a_value_that_is_no_finite_number_leaves_the_mean_alone(wild):
    live = recording(entities=["customer"])
    for t, amount in enumerate([10.0, wild, 30.0]):
        live.score({"customer": "ann", "amount": amount}, t=t)
    assert live.model.scored[-1]["amount / customer's mean"] == 3


def test_idle_entities_are_let_go_and_busy_ones_are_kept():
    live = recording(entities=["customer"], max_entities=50)
    shown(live, "idle", 0, id="old")
    for n in range(600):
        shown(live, f"passer-by {n}", n)
        if n % 20 == 0:
            assert shown(live, "regular", n)[EARLIER] == n // 20
    assert shown(live, "idle", 600)[EARLIER] == 0
    live.label("old", "fraud")
    assert "customer's run of one label" not in shown(live, "idle", 601)


def test_max_entities_bounds_the_saved_history():
    X, sizes = pd.DataFrame({"customer": range(40_000), "amount": 1.0}), []
    for most in (2000, 40_000):
        live = quick(entities=["customer"], max_entities=most)
        live.score({"amount": 1.0}, label="ok")
        live.score_many(X)
        sizes.append(len(live.to_bytes()))
    assert sizes[0] < sizes[1] / 3


def test_an_id_is_a_category_only_while_there_are_few():
    live, count = recording(entities=["customer", "shop"]), tuning.FEW_ENTITIES + 10
    rows = [Row({"customer": n, "shop": n % 3}, None, n, None, None) for n in range(count)]
    play(live, calls(rows))
    first, last = live.model.scored[0], live.model.scored[-1]
    assert isinstance(first["customer"], str)
    assert ("customer" in last, "shop" in last) == (False, True)


def test_features_lists_the_raw_fields_and_the_model_has_readable_names():
    live = quick(time="when", entities=ENTITIES)
    for row in payments(100):
        live.score(row.x | {"when": row.t}, label=row.label)
    assert set(live.features) == {"when", "customer", "shop", "amount", "channel", "age"}
    assert live.nominal_attributes == set(ENTITIES)
    assert set(live.categories("channel")) == {"web", "till", "phone"}
    assert {"amount / customer's mean", "time since shop's last event"} <= set(live.model.features)
