PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
STUDIES := demo pdl1 survival nodes receptor prostate

.PHONY: setup demo test test-long lint

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	-.venv/bin/python -m compileall -qq -j 0 .venv/lib src  # on every core, where pip would use one
	touch $@

setup: .venv/installed
	for study in $(STUDIES); do .venv/bin/coverslip simulate data/$$study --cohort $$study; done

demo: setup
	.venv/bin/dvc repro gate@demo
	.venv/bin/dvc repro
	for study in $(STUDIES); do .venv/bin/coverslip promote $$study --reason "make demo" || exit; done
	.venv/bin/coverslip results

lint: .venv/installed
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

test: lint
	.venv/bin/pytest -q -n 2 --dist loadfile

test-long: .venv/installed
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,long]'
	.venv/bin/pytest -q -m long
