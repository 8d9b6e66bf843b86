"""Whatever is asked of a model between its events, it ends as one that only learned them.

The exception is a prediction whose label comes late, which is meant to count.
"""

import copy
import itertools
import pickle

import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stream_boost import loads
from tests.streams.data import each_model, learned, messy, small

VALUES = st.none() | st.integers(-3, 3) | st.floats(-1, 1) | st.sampled_from(["red", "new", "x"])
EVENTS = st.dictionaries(st.sampled_from(["a", "colour", "gappy", *"pqrstuvw"]), VALUES)
LABELS = st.sampled_from(["up", "down", "third", "fourth", "fifth"])
WEIGHTS = st.sampled_from([0.0, 1.0, 1.0, 2.5])
USUAL = messy(1100)
NEVER_LEARNED = EVENTS.map(lambda x: x | {"a": 1000.0})
# A model that knows no feature yet cannot tell a probe from the events that it goes on to learn.
can_tell_probes = precondition(lambda self: self.knows_a)


class AnyOrder(RuleBasedStateMachine):
    def __init__(self, Model):
        super().__init__()
        self.model, self.plain, self.knows_a = small(Model), small(Model), False

    @initialize(n=st.sampled_from([0, 5, 200, 1015]))
    def start(self, n):
        self.knows_a = n > 0
        for model in (self.model, self.plain):
            model.learn_many([x for x, _ in USUAL[:n]], [y for _, y in USUAL[:n]])

    @rule(x=EVENTS, y=LABELS, w=WEIGHTS, times=st.integers(1, 4))
    def learn(self, x, y, w, times):
        for _ in range(times):
            self.model.learn_one(x, y, w)
            if w:
                self.plain.learn_one(dict(x), y, w)

    @rule(x=EVENTS, y=LABELS, w=WEIGHTS.filter(bool), asked=st.integers(1, 2), saved=st.booleans())
    def predict_and_learn(self, x, y, w, asked, saved):
        for _ in range(asked):
            self.predict(x)
        if saved:
            self.save_and_load()
        self.learn(x, y, w, 1)

    @rule(rows=st.lists(st.tuples(EVENTS, LABELS, WEIGHTS), max_size=30), as_frame=st.booleans())
    def learn_many(self, rows, as_frame):
        X, y, w = ([row[part] for row in rows] for part in range(3))
        self.model.learn_many(pd.DataFrame(X, range(len(X)), dtype=object) if as_frame else X, y, w)
        for row in rows:
            if row[2]:
                self.plain.learn_one(*row)

    @can_tell_probes
    @rule(x=NEVER_LEARNED)
    def predict(self, x):
        assert self.model.predict_proba_one(x) == copy.deepcopy(self.plain).predict_proba_one(x)

    @can_tell_probes
    @rule(X=st.lists(NEVER_LEARNED, min_size=1, max_size=4))
    def predict_many(self, X):
        table = self.model.predict_proba_array(pd.DataFrame(X, range(len(X)), dtype=object))
        assert table.tolist() == copy.deepcopy(self.plain).predict_proba_array(X).tolist()

    @rule(x=EVENTS)
    def explain(self, x):
        assert self.model.explain_one(x) == copy.deepcopy(self.plain).explain_one(x)
        report, expected = self.model.report(), copy.deepcopy(self.plain).report()
        # Spare columns, which a copy lacks, change the rounding of their sum.
        assert report.pop("importances") == pytest.approx(expected.pop("importances"), rel=1e-12)
        assert report == expected

    @rule(x=EVENTS)
    def refuse(self, x):
        with pytest.raises(TypeError):
            self.model.learn_one({**x, "bad": []}, "sixth")

    @rule()
    def save_and_load(self):
        self.model = loads(self.model.to_bytes())

    @rule()
    def pickle(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @rule(x=EVENTS)
    def freeze(self, x):
        frozen, expected = loads(self.model.freeze().to_bytes()), copy.deepcopy(self.plain).freeze()
        assert frozen.version == expected.version
        assert frozen.predict_proba_one(x) == expected.predict_proba_one(x)

    @invariant()
    def is_the_model_that_only_learned(self):
        assert learned(self.model) == learned(self.plain)


class LateLabels(RuleBasedStateMachine):
    """Both models predict and learn alike. One of them is also saved, frozen and examined."""

    def __init__(self, Model):
        super().__init__()
        self.model, self.plain = small(Model), small(Model)
        self.coming, self.waiting = iter(USUAL), []

    @rule(n=st.sampled_from([1, 1, 3, 30]))
    def predict(self, n):
        for x, y in itertools.islice(self.coming, n):
            assert self.model.predict_proba_one(x) == self.plain.predict_proba_one(x)
            self.waiting.append((x, y))

    @rule(n=st.sampled_from([1, 12, 60]), order=st.sampled_from(["oldest", "newest", "by class"]))
    def learn(self, n, order):
        if order == "by class":
            self.waiting.sort(key=lambda event: event[1])
        for _ in range(min(n, len(self.waiting))):
            x, y = self.waiting.pop(-1 if order == "newest" else 0)
            self.model.learn_one(x, y)
            self.plain.learn_one(x, y)

    @rule(x=EVENTS, y=LABELS)
    def examine(self, x, y):
        self.model.check_one(x, y)
        assert self.model.report()["events"] == self.plain.n_events
        with pytest.raises(TypeError):
            self.model.learn_one({**x, "bad": []}, "sixth")

    @rule()
    def freeze(self):
        assert self.model.freeze().version == copy.deepcopy(self.plain).freeze().version

    @rule()
    def save_and_load(self):
        self.model = loads(self.model.to_bytes())

    @invariant()
    def is_the_model_that_was_left_alone(self):
        assert self.model.to_bytes() == self.plain.to_bytes()


@each_model
@pytest.mark.parametrize(("Machine", "n_examples"), [(AnyOrder, 25), (LateLabels, 10)])
def test_calls_in_any_order(Model, Machine, n_examples):
    options = settings(max_examples=n_examples, stateful_step_count=30, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Machine(Model), settings=options)
