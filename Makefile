PYTHON ?= python3
BIN := .venv/bin

.PHONY: book lab test outputs

book: .venv/book
	$(BIN)/ebmlib book

lab: .venv/lab
	$(BIN)/jupyter lab book

# An empty store, so that the user's own runs cannot change what the chapters show.
test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	store=$$(mktemp -d) && trap 'rm -rf "$$store"' EXIT && \
	EBMLIB_STORE="$$store" $(BIN)/pytest -q -n 2 --dist loadscope --nbval tests book

outputs: .venv/book
	store=$$(mktemp -d) && trap 'rm -rf "$$store"' EXIT && EBMLIB_STORE="$$store" $(BIN)/ebmlib book
	cp _build/source/book/*.ipynb book/
	$(BIN)/python tests/test_readme.py

# The stamp comes last, so that a failed attempt is made again.
.venv/created:
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv --clear .venv
	touch $@

.venv/book: pyproject.toml | .venv/created
	$(BIN)/python -m pip install -e ".[book]"
	touch $@

.venv/lab: pyproject.toml | .venv/created
	$(BIN)/python -m pip install -e ".[lab]"
	touch $@ .venv/book

.venv/test: pyproject.toml | .venv/created
	$(BIN)/python -m pip install -e ".[test]"
	touch $@ .venv/book
