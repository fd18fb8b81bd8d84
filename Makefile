PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
MAPLIBRE := src/overlens/app/static/vendor/maplibre-gl.mjs

.PHONY: demo test browser benchmark

demo: .venv/core.installed
	$(BIN)/overlens demo $(if $(SCENE),"$(SCENE)") --overwrite
	@echo "Here the command is $(BIN)/overlens. For rendered fire, flood and wind disasters: $(BIN)/overlens view"

test: .venv/dev.installed browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# ROWS chooses rows and takes the options of speed.py: make benchmark ROWS="buildings-namie --full"
DATA ?= $(or $(OVERLENS_DATA),../shared/data)
benchmark: .venv/dev.installed browser
	set -f; $(BIN)/python benchmarks/speed.py "$(DATA)" $(ROWS)

# The tests take a Chromium on the PATH, or else Playwright's own.
browser: .venv/dev.installed
	@if command -v chromium || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && [ "$$(. /etc/os-release && echo $$ID)" = debian ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium; \
	else $(BIN)/playwright install chromium; fi

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# Installing fetches it. While it is missing, as it is without Node.js, each `make` tries again.
$(MAPLIBRE):

.venv/core.installed: pyproject.toml package-lock.json $(MAPLIBRE) | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet -e ".[app]"
	touch $@

.venv/dev.installed: pyproject.toml package-lock.json $(MAPLIBRE) | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet torch==2.14.1 torchvision==0.29.1 -e ".[app,cluster,train,dev]"
	touch $@ .venv/core.installed
