PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# uv finds or fetches the interpreter that .python-version names. If it is not on the PATH, it is installed in .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: install demo lint test test-slow lock

install: $(INSTALLED)

# From /, because pyenv's python3 fails beside a .python-version that names a missing interpreter.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml requirements.lock .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --no-deps --compile-bytecode --requirements requirements.lock --editable .
	touch $@

demo: install
	$(BIN)/pulsecheck demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses auto

test-slow: install
	$(BIN)/pytest -m slow

# Pins the newest releases that pyproject.toml allows, for every platform.
lock: | $(UV)
	$(UV) pip compile --quiet --universal --upgrade --no-header --no-annotate --extra dev pyproject.toml \
		--output-file requirements.lock
