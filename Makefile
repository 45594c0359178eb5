# Each target makes the environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST = $(VENV)-oldest

.PHONY: demo test test-oldest lint bench docs

demo: $(VENV)/.installed
	$(BIN)/gtnpy demo

test: $(VENV)/.tools
	$(BIN)/pytest -n auto $(TESTS)

# The compiler's patches and the sweep, with the oldest Numba and NumPy that pyproject.toml allows.
test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -n auto -q tests/jit tests/ops/test_scores.py tests/ops/test_lazy_products.py tests/engine

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.tools
	$(BIN)/python -m benchmarks $(ROWS)

docs: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[docs]'
	$(BIN)/mkdocs build

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test]'
	touch $@

$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(PYTHON) .ci/numba_range.py oldest >$(OLDEST)/requirements.txt
	$(OLDEST)/bin/pip install --quiet --disable-pip-version-check --editable . \
		--requirement $(OLDEST)/requirements.txt grimp hypothesis pytest pytest-xdist
	touch $@
