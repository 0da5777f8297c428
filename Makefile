PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python
BIOME := npx --yes @biomejs/biome@2.2.4

# The tests start many processes, and each would compile the package's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-slow test-engines test-notebook lint bench bench-large test-oldest test-install

demo: $(VENV)/.core
	$(BIN)/python examples/quickstart.py

# The site, built afresh. Any warning fails it, and a broken link or anchor is one.
docs: $(VENV)/.docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs
	@echo "Open build/docs/index.html"

test: $(VENV)/.test
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

# Tests that start other processes, draw every plot, or repeat fits by the dozen.
test-slow: $(VENV)/.test
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m slow

# The SQL tests on Spark, ClickHouse, MariaDB, MySQL and the stand-ins for BigQuery and Snowflake.
test-engines: $(VENV)/.engines
	$(BIN)/pytest -q --numprocesses 2 --dist loadgroup -m engines -rs

# The widget and the pictures in JupyterLab and marimo. It needs `chromium` and `npx` on the PATH.
test-notebook: $(VENV)/.browser
	$(BIOME) ci frametree/notebook
	$(BIN)/pytest -q -m browser tests/notebook

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict frametree tests/typed_use.py

bench: $(VENV)/.bench
	$(BENCH) benchmarks/speed.py
	$(BENCH) benchmarks/model_trees.py
	$(BENCH) benchmarks/accuracy.py
	$(BENCH) benchmarks/scorecards.py
	$(BENCH) benchmarks/survival.py
	$(BENCH) benchmarks/effects.py
	$(BENCH) benchmarks/honesty.py
	$(BENCH) benchmarks/routes.py
	$(BENCH) benchmarks/features.py
	$(BENCH) benchmarks/clicks.py
	$(BENCH) benchmarks/scoring.py
	$(BENCH) benchmarks/reports.py
	$(BENCH) benchmarks/alarms.py

bench-large: $(VENV)/.bench
	$(BENCH) benchmarks/large.py

# The tests, on the lower bounds that pyproject.toml states.
test-oldest: $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(PYTHON) -m venv $(VENV)-oldest
	$(BIN)/uv pip install -q --python $(VENV)-oldest --compile-bytecode --resolution lowest-direct -e ".[test]"
	$(VENV)-oldest/bin/pytest -q --numprocesses 2 --dist loadfile -m "not engines and not browser"

# The quickstart, from a wheel and from a git URL of the last commit, outside the checkout.
test-install:
	PYTHON=$(PYTHON) sh tests/install.sh

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.engines $(VENV)/.browser $(VENV)/.lint $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
