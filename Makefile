PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-servers test-lowest lint kafka registry bench

demo: .venv/base
	@$(BIN)/stream-learn demo

test: .venv/dev
	$(BIN)/pytest -n 3 --dist loadfile

test-servers: .venv/servers
	$(BIN)/pytest -m servers

test-lowest:
	$(PYTHON) -m venv .venv/lowest
	.venv/lowest/bin/pip install --quiet uv
	UV_SYSTEM_CERTS=1 .venv/lowest/bin/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable .
	.venv/lowest/bin/pip install --quiet --editable ".[dev]"
	XDG_CACHE_HOME=$(CURDIR)/.venv/lowest/cache .venv/lowest/bin/pytest -n 3 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/base
	$(BIN)/python -m tools.local_kafka

registry: .venv/base
	$(BIN)/python -m tools.local_servers

bench: .venv/bench
	$(BIN)/python -m benchmarks.speed

# Each of these files records that the package is installed with those extras.
.venv/base .venv/dev .venv/servers .venv/bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable ".$(filter-out [base],[$(@F)])"
	@touch $@ .venv/base

$(BIN)/pip:
	$(PYTHON) -m venv .venv
