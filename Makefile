PYTHON ?= python3
BIN := .venv/bin
SETUP := $(PYTHON) scripts/setup.py
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# The tests start hundreds of processes, and each would compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help setup demo test lint bench chaos

help: ## List the targets. Each installs what it needs, and takes options in ARGS="...".
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

setup: ## Install everything: .venv, Redis, BullMQ for Node and Python, Chromium, databases, Django 6.
	@$(SETUP) dev redis bullmq pybullmq chromium postgres mysql django6 sentry2 celery promtool luacheck

demo: ## Run the console on live demo traffic.
	@$(SETUP) app redis
	@exec $(BIN)/queuedeck demo $(ARGS)

test: setup ## Run the tests.
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: ## Check style and types.
	@$(SETUP) dev luacheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy -p queuecore -p queuedeck
	$(BIN)/python -m scripts.check_lua

bench: ## Measure Queuedeck beside its peers.
	@$(SETUP) dev redis bullmq chromium
	$(BIN)/python -m bench $(ARGS)

chaos: ## Run jobs under injected faults, and check that none is lost.
	@$(SETUP) dev redis bullmq
	$(BIN)/python -m tests.chaos $(ARGS)
