"""Ctrl-C at any line leaves a live model that saves, loads and goes on. Threads may share one."""

import contextlib
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from stream_boost import loads
from stream_boost.core.stream.committee import Committee
from tests.live.streams import (
    ALERTS,
    ENTITIES,
    POLICY,
    accounted,
    calls,
    payments,
    play,
    quick,
    recording,
    replay,
)
from tests.streams.test_interrupts import after_lines

# New numbers and new classes keep coming, since those change the layout of the history.
ROWS = [
    row._replace(
        x=row.x | {f"extra {n // 30}": 1.0 + n % 3},
        label=f"kind {n // 50}" if n % 25 == 24 else row.label,
        label_time=row.label_time or row.t,
    )
    for n, row in enumerate(payments(360))
]
OPTIONS = {"policy": POLICY | ALERTS, "tight": {"entities": ENTITIES, "max_waiting": 40}}


def assert_goes_on(live, rows):
    twin, n_learned = loads(live.to_bytes()), live.model.n_events
    assert play(live, calls(rows)) == play(twin, calls(rows))
    for each in (live, twin):
        each.deliver_scheduled()
        each.advance(ROWS[-1].t * 2)
    assert live.to_bytes() == twin.to_bytes()
    assert live.model.n_events > n_learned
    assert accounted(live) == live.counts["scored"]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("n_interrupts", [5, pytest.param(150, marks=pytest.mark.slow)])
def test_an_interrupt_leaves_a_live_model_that_saves_and_goes_on(options, at_once, n_interrupts):
    rng, live = random.Random(0), quick(**OPTIONS[options])
    replay(live, ROWS[:119])
    file = live.to_bytes()
    prompt = [row._replace(label_time=row.t) for row in ROWS]

    def work(live):
        return replay(live, prompt[119:155]) if at_once else play(live, calls(prompt[119:127]))

    work(live)  # fills the caches, after which the same work takes the same lines
    live = loads(file)
    with after_lines(0) as lines:
        work(live)
    for count in rng.sample(range(1, len(lines)), n_interrupts):
        live = loads(file)
        with pytest.raises(KeyboardInterrupt), after_lines(count):
            work(live)
        assert_goes_on(live, prompt[155:165])


@pytest.mark.parametrize("call", ["label", pytest.param("score", marks=pytest.mark.slow)])
def test_a_change_of_layout_can_be_interrupted(call):
    """A new number and a new class each widen the history."""
    live, row = quick(entities=ENTITIES), ROWS[3]
    play(live, calls(ROWS[:3]))
    file = live.to_bytes()
    work = {
        "score": ("score", row.x | {"tip": 1.0}, row.id, row.t),
        "label": ("label", "e0", "new"),
    }
    with after_lines(0) as lines:
        play(live, [work[call]])
    for count in range(1, len(lines), 13):
        live = loads(file)
        with contextlib.suppress(KeyboardInterrupt), after_lines(count):
            play(live, [work[call]])
        twin, later = loads(live.to_bytes()), [("score", row.x | {"tip": 2.0}, "z", row.t, "new")]
        assert play(live, later) == play(twin, later)


@pytest.mark.parametrize("at_once", [False, True])
def test_ctrl_c_amid_many_lessons_loses_none(at_once, monkeypatch):
    live, maintained = quick(**POLICY), Committee.maintained
    play(live, calls(ROWS[:80]))

    def interrupted(committee):
        signal.raise_signal(signal.SIGINT)
        return maintained(committee)

    monkeypatch.setattr(Committee, "maintained", interrupted)
    with pytest.raises(KeyboardInterrupt):
        replay(live, ROWS[80:]) if at_once else live.advance(ROWS[-1].t)
    assert live.model.n_events >= live.counts["learned"] > 0


def test_the_labels_of_a_batch_that_was_cut_short_go_to_no_other_events(monkeypatch):
    live, events = recording(), [{"n": n} for n in range(40)]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(live.model, "predict_proba_one", Mock(side_effect=[{}, KeyboardInterrupt]))
        live.score_many(events[:20], labels=["old"] * 20, delay=5)
    live.score_many(events[20:], labels=[None] * 20, delay=5)
    assert live.model.lessons == [(0, "old"), (1, "old")]


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("restless_threads")
def test_threads_that_score_and_label_pair_each_event_with_its_own_label():
    live, count = recording(entities=["customer"]), 600

    def score(start):
        for n in range(start, count, 2):
            live.score({"n": n, "customer": n % 20}, id=n)

    def label(start):
        for n in range(start, count, 2):
            live.label(n, n // 2 % 2)

    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(work, start) for work in (score, label) for start in (0, 1)]:
            job.result()
    assert all(y == n // 2 % 2 for n, y in live.model.lessons)
    assert len(set(live.model.lessons)) == live.counts["learned"] > count / 2
    assert accounted(live) == count
    seen = {(x["customer"], x["customer's earlier events"]) for x in live.model.scored}
    assert len(seen) == count


@pytest.mark.usefixtures("restless_threads")
def test_a_save_from_another_thread_is_of_a_whole_live_model():
    live, made, files = quick(**POLICY), calls(payments(250)), []
    with ThreadPoolExecutor(1) as pool:
        for start in range(0, len(made), 40):
            job = pool.submit(play, live, made[start : start + 40])
            files += [live.to_bytes() for _ in range(2)]
            job.result()
    for copy in map(loads, files):
        assert accounted(copy) == copy.counts["scored"]
        assert copy.model.n_events >= copy.counts["learned"]
        assert copy.model.n_events <= copy.counts["learned"] + copy.counts["corrected"]
