"""Write a release's fixtures with that release's code: `python -m tests.released.write v1`.

A released folder is never rewritten. The checks that a fixture has the state that it is meant to
have read inside the files, so they follow the format of the release that was written last.
"""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

from stream_boost import (
    AdaBoostClassifier,
    DriftMonitor,
    OnlineAdaBoostClassifier,
    StreamBoostClassifier,
    WindowedAdaBoostClassifier,
    fit_events,
    load,
    storage,
)
from tests.beam.test_state import Key
from tests.released import records

N_PROBES = 100
N_FURTHER = 600  # events after the save: enough to finish the longest refit
START = 1_700_000_000.0  # seconds
DELAY = 200  # events between one and its label


def parcels(count, labels=("on time", "late"), seed=0, noise=0.5):
    """Numbers, categories, a flag, a postcode and gaps, under a rule that turns slowly."""
    rng, events = random.Random(seed), []
    for n in range(count):
        a, b, c = (round(rng.gauss(0, 1), 2) for _ in range(3))
        carrier = rng.choice(["air", "rail", "road", "sea", "vélo"])
        x = {"distance": a, "weight": b, "load": c, "carrier": carrier}
        x |= {"fragile": rng.random() < 0.3, "postcode": 10115 + rng.randrange(12)}
        score = a * math.cos(n / 30_000) + math.sin(2 * b) + 0.5 * a * c + rng.gauss(0, noise)
        score += (carrier == "sea") - 0.5 * x["fragile"] + 0.5 * (x["postcode"] % 3 - 1)
        if rng.random() < 0.05:
            del x["load"]
        if rng.random() < 0.03:
            x["weight"] = None
        share = 1 / (1 + math.exp(-1.2 * score))
        events.append({"x": x, "y": labels[int(share * len(labels))]})
    return events


def churning(count):
    """Unique ids, names that come and go, uneven weights, and a class that comes late."""
    rng, events = random.Random(1), parcels(count, ("low", "middle", "high"), seed=1, noise=0.3)
    for n, event in enumerate(events):
        event["x"] |= {"order": f"order-{n}", f"word{n // 3 + rng.randrange(5)}": 1}
        event["w"] = rng.choice([0.5, 1.0, 1.0, 2.0, 3.0])
        if n > count // 2 and event["x"]["distance"] > 1.3:
            event["y"] = "lost"
    return events


def timed(events):
    return [event | {"t": START + 1.5 * n} for n, event in enumerate(events)]


def oddly_named(events):
    """Names that are not text, and infinite values."""
    names = {"distance": 0, "weight": ("parcel", 1), "load": 2.5}
    for event in events[::50]:
        event["x"]["load"] = math.inf
    return [e | {"x": {names.get(k, k): v for k, v in e["x"].items()}} for e in events]


def probes_among(events):
    """Events that the model has learned, others that it has not, and some unlike any."""
    rows = [event["x"] for event in events]
    strange = [{}, {"unheard of": 1.0}, rows[-1] | {"carrier": "mule", "load": -math.inf}]
    return rows[-N_PROBES // 2 :] + rows[:-N_FURTHER][-N_PROBES // 2 :] + strange


def stored(model):
    return storage.loads(model.to_bytes())[1]


def committee(model):
    return stored(model)["engine"]["committee"]


def is_full_and_in_mid_refit(model):
    windows = model.report()["windows"]
    refit = committee(model)["windows"][-1]["refit"]
    return all(each["fit"]["rows"] == each["size"] for each in windows) and refit and refit[2] > 20


def has_swept(model):
    return all(model.report()["dropped"].values()) and len(model.classes) == 4


def has_full_trees(model):
    return committee(model)["members"][0]["n_leaves"].max() == 128


def has_aged_rows(model):
    return model.report()["windows"][0]["fit"]["rows"] < model.window_size < model.n_events


def write_stream_model(release, name, model, events, is_ready=None, frozen=False):
    """Learn all but the last events, or with `is_ready`, stop at the first chance after half."""
    learned = len(events) - N_FURTHER
    first = learned // 2 if is_ready else learned
    for n, event in enumerate(events[:learned], 1):
        model.learn_one(**event)
        if is_ready and n >= first and n % 50 == 0 and is_ready(model):
            learned = n
            break
    assert not is_ready or is_ready(model), name
    further = events[learned : learned + N_FURTHER]
    probes = probes_among(events[: learned + N_FURTHER])
    release.write(f"{name}.sb", model.to_bytes())
    if frozen:
        write_frozen(release, f"frozen_{name}", model.freeze(), probes)
    record = {"probes": probes, "answers": records.stream_answers(model, probes)}
    record |= {"further": further, "served": records.go_on(model, further)}
    release.write_record(name, record | {"report_after": model.report()})


def write_frozen(release, name, model, probes):
    release.write(f"{name}.sb", model.to_bytes())
    release.write_record(name, {"probes": probes, "answers": records.frozen_answers(model, probes)})


def write_stream_models(release):
    def write(*args, **options):
        write_stream_model(release, *args, **options)

    write("blended", StreamBoostClassifier(), parcels(50_000), is_full_and_in_mid_refit, True)
    swept = StreamBoostClassifier(nominal_attributes=["postcode"], seed=7)
    write("blended_swept", swept, churning(9_000), lambda m: m.n_events > 8300 and has_swept(m))
    write("blended_unfitted", StreamBoostClassifier(), parcels(N_FURTHER))
    young = oddly_named(parcels(N_FURTHER + 5, (("a", 1), ("b", 2)), seed=3))
    write("blended_young", StreamBoostClassifier(), young)

    three = (10, 20, 30)
    write("windowed", WindowedAdaBoostClassifier(), timed(parcels(5_600, three)), frozen=True)
    aged = WindowedAdaBoostClassifier(max_age=1800, refresh_rates=None, algorithm="discrete")
    write("windowed_aged", aged, timed(parcels(8_000, (False, True))), has_aged_rows, True)

    write("online", OnlineAdaBoostClassifier(), parcels(80_000, noise=0.1), has_full_trees, True)
    paper = OnlineAdaBoostClassifier(adaptive=False)
    write("online_paper", paper, parcels(4_600, three), frozen=True)
    rare = ("ok",) * 5 + ("fraud",)
    write(
        "online_balanced", OnlineAdaBoostClassifier(class_weight="balanced"), parcels(4_600, rare)
    )
    weighted = OnlineAdaBoostClassifier(class_weight={0: 1.0, 1: 4.0}, seed=None)
    write("online_weighted", weighted, parcels(4_600, (0, 0, 0, 1)))


def write_batch_models(release):
    events = parcels(5_000, ("low", "middle", "high"))
    dicts, labels = [event["x"] for event in events], [event["y"] for event in events]
    numbers = [[x["distance"], x["weight"] or 0.0, x.get("load", math.nan)] for x in dicts]
    by_frame = AdaBoostClassifier(
        algorithm="logistic", max_depth=4, learning_rate=0.3, categorical_features=["postcode"]
    )
    cases = {
        "batch_frame": (by_frame, dicts, labels),
        "batch_array": (AdaBoostClassifier(), numbers, [int(y == "high") for y in labels]),
    }
    for name, (model, rows, y) in cases.items():
        probes, rows, y = rows[:N_PROBES], rows[N_PROBES:], y[N_PROBES:]
        model.fit(records.as_table(rows), y)
        release.write(f"{name}.sb", model.to_bytes())
        record = {"probes": probes, "answers": records.batch_answers(model, probes)}
        release.write_record(name, record | {"rows": rows[:500], "labels": y[:500]})
        named = [x if isinstance(x, dict) else dict(enumerate(x)) for x in probes]
        write_frozen(release, f"frozen_{name}", model.freeze(), named)

    fitted = fit_events(dicts, labels, nominal_attributes=["postcode"], last_label_time=START)
    write_frozen(release, "frozen_fit_events", fitted, probes_among(events))


def write_monitor(release):
    """A feature shifts and the rule flips before the save, and the rule flips back after it."""
    saved_at, events = 9_130, parcels(11_000, noise=0.2)
    for event in events[2_500:]:
        event["x"]["distance"] = round(event["x"]["distance"] + 2, 2)
    for event in events[4_500:10_200]:
        event["y"] = "late" if event["y"] == "on time" else "on time"
    model, snapshots, calls = StreamBoostClassifier(), [], []
    monitor = DriftMonitor(model, key="north", nominal_attributes=["postcode"])
    for n, event in enumerate(events):
        if n == saved_at:
            release.write("monitor.bin", monitor.to_bytes())
            assert has_fitted_witness(monitor.to_state())
            record = {"answers": records.monitor_answers(monitor)}
            record["waiting"] = [(id, events[id]["y"]) for id in range(n - DELAY, n)]
            before, snapshots, calls = snapshots, [], []
        served = model.predict_proba_one(event["x"])
        now = [("observe", {"x": event["x"], "probabilities": served, "id": n, "t": START + n})]
        if n >= DELAY:
            now.append(("label", {"id": n - DELAY, "y": events[n - DELAY]["y"]}))
            model.learn_one(**events[n - DELAY])
        snapshots += records.watch(monitor, now)
        calls += now
    assert {alarm["kind"] for alarm in record["answers"]["alarms"]} >= {"feature", "concept"}
    after = {"calls": calls, "snapshots": snapshots, "after": records.monitor_answers(monitor)}
    release.write_record("monitor", record | after)
    release.write("snapshots.jsonl", "".join(json.dumps(each) + "\n" for each in before).encode())


def has_fitted_witness(state):
    if not isinstance(state, dict):
        return False
    if "witness" in state:
        return state["witness"]["model"] is not None
    return any(map(has_fitted_witness, state.values()))


def with_late_labels(events, start, stop, stamp=lambda n: {}):
    lines = []
    for n in range(start, stop):
        lines.append({"id": n, **events[n]["x"], **stamp(n)})
        if n >= DELAY:
            lines.append({"id": n - DELAY, "label": events[n - DELAY]["y"], **stamp(n + 0.5)})
    return lines


def write_run_folder(release):
    saved_at, events = 4_400, parcels(4_400 + N_FURTHER, seed=4)
    probes = [event["x"] for event in events[-N_PROBES:]]
    early = {"id": "early", "label": "late"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [*with_late_labels(events, 0, saved_at), early, ["not an object"]]
        records.run_command(folder, lines, "--nominal", "postcode")
        release.write_files("run", {path.name: path.read_bytes() for path in folder.iterdir()})
        record = {
            "probes": probes,
            "answers": records.stream_answers(load(folder / "model.sb"), probes),
            "waiting": [(n, events[n]["y"]) for n in range(saved_at - DELAY, saved_at)],
            "early_id": early["id"],
            "further": with_late_labels(events, saved_at, len(events)),
            "labels": [event["y"] for event in events[saved_at:]],
        }
        answers = records.run_command(folder, record["further"])
    release.write_record("run", record | {"served": [row["probabilities"] for row in answers]})


def write_beam_state(release):
    """One key at two moments: just after a checkpoint, and with a log of steps on top of it."""
    checkpoint_at, saved_at, held = 4_300, 4_400, 6
    events = parcels(saved_at + N_FURTHER, seed=5)

    def stamp(n):
        return {"shop": "north", "time": START + n}

    def cells(key, moment):
        items = {"head": key.head.items, "log": key.log.items}
        return {f"{moment}/{cell}/{n}": i for cell in items for n, i in enumerate(items[cell])}

    key = Key(**records.BEAM_OPTIONS)
    key.feed(with_late_labels(events, 0, checkpoint_at, stamp), hold=held)
    files, twin = (
        cells(key, "checkpoint"),
        Key(key.head.items, key.log.items, **records.BEAM_OPTIONS),
    )
    for start in range(checkpoint_at, saved_at, 25):
        key.feed(with_late_labels(events, start, start + 25, stamp), hold=held)
    assert sorted(entry[1] for entry in key.log.read()) == ["checkpoint", *["step"] * 4]
    release.write_files("beam", files | cells(key, "log"))

    # These sort before the records that are held, so nothing is learned before they are scored.
    probes = [
        {"id": f"probe {n}", **event["x"], **stamp(checkpoint_at - held / 2 - 0.25)}
        for n, event in enumerate(events[-N_PROBES:])
    ]
    further = with_late_labels(events, saved_at, len(events), stamp)
    rows = key.feed(further, finish=True)
    record = {
        "held": held,
        "probes": probes,
        "answers": records.beam_predictions(twin.feed(probes, hold=held)),
        "further": further,
        "served": records.beam_predictions(rows),
        "labels": [event["y"] for event in events[saved_at - held // 2 :]],
        "totals": records.beam_snapshots(rows)[-1]["totals"],
    }
    release.write_record("beam", record)


if __name__ == "__main__":
    release = records.Release(sys.argv[1])
    release.folder.mkdir()
    write_stream_models(release)
    write_batch_models(release)
    write_monitor(release)
    write_run_folder(release)
    write_beam_state(release)
