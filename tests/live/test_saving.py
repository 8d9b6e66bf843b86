"""Saving, pickling and freezing a live model, and damage to its file."""

import contextlib
import itertools
import os
import pickle
import random
import struct

import numpy as np
import pytest

from stream_boost import LiveModel, ModelFileError, load, loads, storage
from tests.live.streams import (
    ALERTS,
    DAY,
    ENTITIES,
    POLICY,
    Recorder,
    calls,
    coins,
    numbered,
    payments,
    play,
    quick,
    recording,
    replay,
    served,
)
from tests.storage.test_faults import alter, opened_in_little_memory

ROWS = payments(300)
OPTIONS = {
    "plain": {},
    "policy": POLICY | ALERTS,
    "tight": {"entities": ENTITIES, "max_entities": 20, "max_waiting": 30, "max_wait": DAY},
}
COPIES = {
    "file": lambda live: loads(live.to_bytes()),
    "pickle": lambda live: pickle.loads(pickle.dumps(live)),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("options", OPTIONS)
def test_a_copy_made_at_any_point_goes_on_bit_for_bit(options, copy):
    made = [("label", "e200", "fraud"), *calls(ROWS), ("label", "e250", "refund")]
    live, steady = quick(**OPTIONS[options]), quick(**OPTIONS[options])
    cuts = sorted({0, 1, 2, *random.Random(0).sample(range(len(made)), 12), len(made)})
    for start, stop in itertools.pairwise(cuts):
        live = COPIES[copy](live)
        assert play(live, made[start:stop]) == play(steady, made[start:stop])
        assert live.to_bytes() == steady.to_bytes()
    assert (live.options(), live.counts) == (steady.options(), steady.counts)


@pytest.mark.parametrize("options", OPTIONS)
def test_scheduled_labels_are_saved(options, tmp_path):
    live, steady = quick(**OPTIONS[options]), quick(**OPTIONS[options])
    for start in range(0, len(ROWS), 60):
        live.save(tmp_path / "live.sb")
        live, rows = load(tmp_path / "live.sb"), ROWS[start : start + 60]
        assert served(replay(live, rows)) == served(replay(steady, rows))
    for each in (live, steady):
        each.deliver_scheduled()
    assert live.to_bytes() == steady.to_bytes()


def test_held_labels_and_a_pause_are_pickled_with_a_river_model():
    made = calls(numbered(coins(4000, 0.1), lambda _, y: 100 if y else 2000))
    live, steady, pauses = LiveModel(Recorder()), recording(), []
    for start in range(0, len(made), 600):
        live, part = COPIES["pickle"](live), made[start : start + 600]
        assert live.paused == steady.paused
        assert play(live, part) == play(steady, part)
        pauses.append(live.paused)
    assert live.model.lessons == steady.model.lessons
    assert any(pauses)


def test_a_save_amid_many_settled_events_resumes_bit_for_bit():
    live, rows = quick(max_waiting=20), payments(1500)
    replay(live, rows[:1000])
    twin = loads(live.to_bytes())
    assert served(replay(twin, rows[1000:])) == served(replay(live, rows[1000:]))
    assert twin.to_bytes() == live.to_bytes()


def trained(**options):
    live = quick(**POLICY, **options)
    play(live, calls(ROWS[:220]))
    return live


def test_a_frozen_one_is_shown_the_history_that_the_live_one_is():
    live, witness = quick(entities=ENTITIES), recording(entities=ENTITIES)
    for each in (live, witness):
        play(each, calls(ROWS[:220]))
    frozen = loads(live.freeze(min_events=1).to_bytes())
    assert (frozen.is_frozen, live.is_frozen) == (True, False)
    later = [("score", row.x, row.id, row.t, row.label) for row in ROWS[220:]]
    play(witness, later)
    expected = list(map(frozen.model.predict_proba_one, witness.model.scored[220:]))
    assert [decision.probabilities for decision in play(frozen, later)] == expected
    assert (frozen.counts["waiting"], frozen.counts["learned"]) == (0, live.counts["learned"])


def test_a_frozen_one_scores_a_batch_as_it_does_one_by_one_and_leaves_the_live_one_alone():
    live = trained(**ALERTS)
    before, decisions = live.to_bytes(), play(live.freeze(), calls(ROWS[220:]))
    batch = replay(live.freeze(), ROWS[220:])
    assert served(batch) == served(decisions)
    assert batch.alerts.tolist() == [decision.alert for decision in decisions]
    assert live.to_bytes() == before


@pytest.mark.parametrize("is_scheduled", [False, True])
def test_a_frozen_one_holds_no_events_features(is_scheduled):
    live, amount = trained(), 1234.56789
    secret = ROWS[220]._replace(x={"channel": "a secret", "amount": amount, "a rare name": 1.0})
    replay(live, [secret]) if is_scheduled else play(live, calls([secret]))
    traces = [b"a secret", struct.pack(">d", amount)]
    assert all(trace in pickle.dumps(live) for trace in traces)
    frozen = live.freeze()
    assert (secret.id in frozen, b"a rare name" in pickle.dumps(frozen)) == (False, False)
    frozen.score(secret.x, id="later", t=secret.t)
    assert not any(trace in pickle.dumps(frozen) for trace in traces)


@pytest.mark.parametrize(("n_events", "is_kept"), [(4, False), (5, True)])
def test_a_frozen_one_knows_no_entity_that_few_events_had(n_events, is_kept):
    live, amount = trained(), 1234.56789
    for _ in range(n_events):
        live.score({"customer": "rare", "amount": amount}, t=ROWS[220].t)
    assert (struct.pack("d", amount) in live.freeze().to_bytes()) == is_kept


@pytest.fixture(scope="module")
def file():
    live = quick(**POLICY, **ALERTS, max_entities=30)
    replay(live, ROWS[:150])
    live.label("e160", "refund")
    return live.to_bytes()


def test_a_truncated_or_flipped_file_never_opens_as_another_model(file):
    for at in np.random.default_rng(0).integers(0, len(file), 100).tolist():
        with pytest.raises(ModelFileError):
            loads(file[:at])
        with contextlib.suppress(ModelFileError):  # some bytes of a zip mean nothing
            assert loads(file[:at] + bytes([file[at] ^ 16]) + file[at + 1 :]).to_bytes() == file


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_altered_file_with_a_good_checksum_is_refused_or_safe(file):
    """An index out of bounds raises here under NUMBA_BOUNDSCHECK=1."""
    rng, refused, rounds = np.random.default_rng(0), 0, int(os.environ.get("FUZZ_ROUNDS", 100))
    for _ in range(rounds):
        kind, state = storage.loads(file)
        alter(state, rng)
        altered = storage.dumps(kind, state)
        if (live := opened_in_little_memory(altered)) is None:
            refused += 1
            continue
        with contextlib.suppress(ValueError):  # such as an id that is now a duplicate
            play(live, [("label", "e140", "fraud"), *calls(ROWS[150:155])])
            replay(live, ROWS[155:190])
            live.advance(ROWS[-1].t)
            live.to_bytes()
    assert rounds / 5 < refused < rounds
