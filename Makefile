PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench lock install

demo: $(INSTALLED)
	$(BIN)/pysurr demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers are not in the lock. Ecos also needs Debian's libtbb12.
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --editable ".[bench]"
	for name in commands master surrogate_step files fit recover hydraulics realtime; do $(BIN)/python benchmarks/$$name.py || exit; done

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock --editable .
	$(BIN)/python -m compileall -q cosim pysurr
	touch $@

# Pins the newest versions that pyproject.toml allows.
lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/pip install --quiet --editable ".[dev]"
	.venv-lock/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -v -E '^(nvidia-|cuda-|triton)' > requirements.lock
	rm -r .venv-lock
