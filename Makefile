# Each target sets up .venv first. None needs root or a GPU. For a card: make demo EXTRAS=cuda13
PYTHON ?= python3
EXTRAS ?=
BIN := $(CURDIR)/.venv/bin
SOURCES := $(shell find src cmake -type f -not -name '*.pyc') CMakeLists.txt pyproject.toml
comma := ,

.PHONY: demo test lint

demo: .venv/installed-$(EXTRAS)
	PATH="$(BIN):$$PATH" bash examples/demo.sh

test: .venv/installed-test$(if $(EXTRAS),$(comma)$(EXTRAS))
	PATH="$(BIN):$$PATH" python -m pytest -q -n auto --maxprocesses 8

lint: .venv/installed-test$(comma)lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	find src tests -name '*.cu' -o -name '*.cuh' -o -name '*.[ch]pp' -o -name '*.h' \
		| xargs "$(BIN)/clang-format" --dry-run --Werror

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# The stamp's name lists the extras.
.venv/installed-: $(SOURCES) | .venv/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet .
	touch $@

.venv/installed-%: $(SOURCES) | .venv/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet ".[$*]"
	touch $@
