PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test

demo: .venv/core.installed
	$(BIN)/overlens demo $(if $(SCENE),"$(SCENE)") --overwrite

test: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/dev.installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet torch==2.14.1 torchvision==0.29.1 -e ".[train,dev]"
	touch $@ .venv/core.installed
