"""Predicting beside a thread that learns, and across a fork."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from stream_boost import StreamBoostClassifier
from tests.streams.data import each_model, learned, messy, run, slope, small


@each_model
def test_every_answer_to_another_thread_comes_from_a_whole_model(Model):
    events, reference = messy(1200), small(Model)
    probe = messy(1, seed=9)[0][0] | {"a": 1000.0}  # so that no label is taken for its own
    whole = {()}
    for x, y in events:
        reference.learn_one(x, y)
        whole.add(tuple(reference.predict_proba_one(probe).items()))
    model, answers, done = small(Model), set(), threading.Event()

    def predict():
        while not done.wait(0.0002):
            answers.add(tuple(model.predict_proba_one(probe).items()))

    threads = [threading.Thread(target=predict) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        run(model, events)
    finally:
        done.set()
    for thread in threads:
        thread.join()
    assert len(answers) > 5
    assert answers <= whole
    assert learned(model) == learned(reference)


@each_model
def test_a_long_batch_lets_predictions_in_all_the_way(Model):
    X, y = zip(*slope(60_000), strict=True)
    model, moments = Model(), [0]
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(model.learn_many, pd.DataFrame(X), y)
        while not learning.done():
            model.predict_one(X[0])
            moments.append(model.n_events)
        learning.result()
    assert len(set(moments)) > 10


def test_two_threads_that_learn_batches_take_turns():
    batches = [tuple(zip(*messy(3000, seed), strict=True)) for seed in (0, 1)]
    model, orders = small(StreamBoostClassifier), set()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda batch: model.learn_many(*batch), batches))
    for order in (batches, batches[::-1]):
        twin = small(StreamBoostClassifier)
        for batch in order:
            twin.learn_many(*batch)
        orders.add(twin.to_bytes())
    assert model.to_bytes() in orders


@each_model
def test_threads_share_a_frozen_model(Model):
    model, events = Model(), [x for x, _ in messy(3000, seed=1)]
    run(model, messy(600))
    frozen = model.freeze()
    alone = [frozen.predict_proba_one(x) for x in events]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(frozen.predict_proba_one, events)) == alone


def python(program):
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_goes_on_after_a_fork():
    program = """
import os, numpy as np, stream_boost
from tests.streams.data import run, slope
X = np.random.default_rng(0).random((40_000, 2))
fit = lambda: stream_boost.AdaBoostClassifier(n_estimators=2, n_jobs=2).fit(X, X[:, 0] > X[:, 1])
model, events = stream_boost.StreamBoostClassifier(), slope(900)
run(model, events[:500]), fit()
child = os.fork()
digest = hash(tuple(p[True] for p in run(model, events[500:])))
os.write(1, f"{digest} {fit().estimator_errors_}\\n".encode())
os.wait() if child else os._exit(0)
"""
    first, second = python(program).splitlines()
    assert first == second


def test_the_child_of_a_fork_has_a_whole_model_though_a_thread_was_learning():
    program = """
import os, signal, threading, time, stream_boost
from tests.streams.data import messy, run
events, probe = messy(4000), {"a": 0.3, "colour": "red"}
model, twin = (stream_boost.StreamBoostClassifier(window_sizes=(32, 100, 200)) for _ in "12")
whole = [{}]
for x, y in events:
    twin.learn_one(x, y)
    whole.append(twin.predict_proba_one(probe))
def learn():
    model.learn_many(*zip(*events[:2000]))
    run(model, events[2000:])
learner = threading.Thread(target=learn)
learner.start()
while learner.is_alive():
    if not os.fork():
        signal.alarm(20)
        assert model.predict_proba_one(probe) == whole[model.n_events]
        model.learn_one(probe, "up")
        stream_boost.loads(model.to_bytes())
        os._exit(0)
    print(os.wait()[1], flush=True)
"""
    statuses = python(program).split()
    assert len(statuses) > 1
    assert set(statuses) == {"0"}
