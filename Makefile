PYTHON ?= python3
BIN := .venv/bin
ORACLES := plain_python or five_point or worked_votes or gini or newton or draw_for_draw or evidence
# To save time, tests that hunt for bad indices run only with bounds checks, and long streams only without.
CHECKED_ONLY := any_line or altered_file or calls_in_any_order
UNCHECKED_ONLY := for_ever or rare_events or memory or no_cache or absurd \
	or test_cycles or test_rare_classes or test_health or test_concept_alarms or test_incumbent

.PHONY: demo test test-slow lint

demo: .venv/has-base
	$(BIN)/stream-boost demo

# Kernels check neither indices nor types, so their tests run once more with both checked.
# The oracle tests that are small enough then run as plain Python.
test: CHECKED := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.cache/checked
test: .venv/has-test
	$(BIN)/python tests/compile_kernels.py & $(CHECKED) $(BIN)/python tests/compile_kernels.py; wait
	$(BIN)/pytest -n auto --maxprocesses 4 -k "not ($(CHECKED_ONLY))"
	$(CHECKED) $(BIN)/pytest -n auto --maxprocesses 4 -k "not ($(UNCHECKED_ONLY))" \
		tests/batch tests/streams tests/storage tests/monitor tests/live
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -W error::RuntimeWarning -k "$(ORACLES)" \
		tests/batch tests/streams tests/monitor/test_evidence.py

# Also needs Java, Maven, Chromium and Prometheus on the PATH.
test-slow: .venv/has-test .venv/has-slow
	$(BIN)/pytest -m slow

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
