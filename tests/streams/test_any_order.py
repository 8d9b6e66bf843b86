"""Whatever is asked of a model between its events, it ends as one that only learned them."""

import copy
import pickle

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from stream_boost import loads
from tests.streams.data import each_model, messy, small

VALUES = st.none() | st.integers(-3, 3) | st.floats(-1, 1) | st.sampled_from(["red", "new", "x"])
EVENTS = st.dictionaries(st.sampled_from(["a", "colour", "gappy", *"pqrstuvw"]), VALUES)
LABELS = st.sampled_from(["up", "down", "third", "fourth", "fifth"])
WEIGHTS = st.sampled_from([0.0, 1.0, 1.0, 2.5])
USUAL = messy(1100)


class AnyOrder(RuleBasedStateMachine):
    def __init__(self, Model):
        super().__init__()
        self.model, self.plain, self.last = small(Model), small(Model), {}

    @initialize(n=st.sampled_from([0, 5, 200, 1015]))
    def start(self, n):
        for model in (self.model, self.plain):
            model.learn_many([x for x, _ in USUAL[:n]], [y for _, y in USUAL[:n]])

    @rule(x=EVENTS, y=LABELS, w=WEIGHTS, times=st.integers(1, 4))
    def learn(self, x, y, w, times):
        for _ in range(times):
            self.model.learn_one(x, y, w)
            if w:
                self.plain.learn_one(dict(x), y, w)

    @rule(y=LABELS, w=WEIGHTS)
    def learn_the_last_event_predicted(self, y, w):
        self.learn(self.last, y, w, 1)

    @rule(rows=st.lists(st.tuples(EVENTS, LABELS, WEIGHTS), max_size=30), as_frame=st.booleans())
    def learn_many(self, rows, as_frame):
        X, y, w = ([row[part] for row in rows] for part in range(3))
        self.model.learn_many(pd.DataFrame(X, range(len(X)), dtype=object) if as_frame else X, y, w)
        for row in rows:
            if row[2]:
                self.plain.learn_one(*row)

    @rule(x=EVENTS)
    def predict(self, x):
        self.last = x
        assert self.model.predict_proba_one(x) == copy.deepcopy(self.plain).predict_proba_one(x)

    @rule(X=st.lists(EVENTS, min_size=1, max_size=4))
    def predict_many(self, X):
        table = self.model.predict_proba_array(pd.DataFrame(X, range(len(X)), dtype=object))
        assert table.tolist() == copy.deepcopy(self.plain).predict_proba_array(X).tolist()

    @rule(x=EVENTS)
    def explain(self, x):
        assert self.model.explain_one(x) == copy.deepcopy(self.plain).explain_one(x)
        assert self.model.report() == copy.deepcopy(self.plain).report()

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
        assert self.model.to_bytes() == self.plain.to_bytes()


@each_model
def test_calls_in_any_order(Model):
    options = settings(max_examples=25, stateful_step_count=30)
    run_state_machine_as_test(lambda: AnyOrder(Model), settings=options)
