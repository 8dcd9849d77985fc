PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: setup demo test test-long lint

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

setup: .venv/installed
	.venv/bin/coverslip simulate data/demo

demo: setup
	.venv/bin/dvc repro
	.venv/bin/coverslip promote demo --reason "make demo"

lint: .venv/installed
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

test: setup lint
	.venv/bin/pytest -q -n 2 --dist loadfile

test-long: setup
	.venv/bin/pytest -q -m long
