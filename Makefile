# No target needs root or a GPU. docs/developers/checks.md explains each.
# To use a GPU: make demo EXTRAS=cuda13
PYTHON ?= python3
EXTRAS ?=
PYTEST_ARGS ?=
BIN := $(CURDIR)/.venv/bin
SOURCES := $(shell find src cmake -name __pycache__ -prune -o -print) CMakeLists.txt pyproject.toml
READY := .venv/built $(if $(EXTRAS),.venv/extras-$(EXTRAS))

.PHONY: demo test coverage lint docs wheel

demo: $(READY)
	PATH="$(BIN):$$PATH" bash examples/demo.sh

test: $(READY) .venv/extras-test
	PATH="$(BIN):$$PATH" python -m pytest -q -n auto --maxprocesses 8 $(PYTEST_ARGS)

coverage:
	$(MAKE) test PYTEST_ARGS="--cov --cov-report=term --cov-report=html:build/coverage $(PYTEST_ARGS)"

lint: .venv/extras-test .venv/extras-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	find src tests -name '*.cu' -o -name '*.cuh' -o -name '*.[ch]pp' -o -name '*.h' \
		| xargs "$(BIN)/clang-format" --dry-run --Werror

docs: .venv/extras-docs
	PATH="$(BIN):$$PATH" mkdocs build --strict

wheel:
	PYTHON="$(PYTHON)" tools/build_wheel.sh

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/built: $(SOURCES) | .venv/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet .
	touch $@

# The stamp's name lists the extras. The package is installed by now, so pip only adds their needs.
.venv/extras-%: .venv/built
	"$(BIN)/python" -m pip install --quiet "modulon[$*]"
	touch $@
