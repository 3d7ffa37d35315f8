# Needs only Python 3.11 to 3.14. Each target sets up what it uses, in $(VENV).
# PYTHON is the first of these that will do, or else python3, which is then told why not.
PYTHON ?= $(firstword $(shell for name in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$name check_python.py 2> /dev/null && echo $$name && break; done) python3)
VENV ?= .venv
BIN := $(VENV)/bin
PINS := $(VENV)/pins.txt
PIP := $(BIN)/python -m pip --disable-pip-version-check
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

# uv is several times faster, but knows nothing of pip's settings, such as a private index.
install = { ! $(PIP) config list | grep -q '\.index-url' && $(PIP) install -q -c $(PINS) uv \
	&& $(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -c $(PINS) $(1); } \
	|| $(PIP) install -q -c $(PINS) $(1)

.PHONY: lab test test-all lint extras notebooks bench test-oldest test-newest test-windows test-arm

lab: $(VENV)/.base  ## Open the workbook. ARGS go to `labkit lab`.
	$(BIN)/labkit lab $(ARGS)

PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadgroup

test: lint  ## ruff, mypy, the import rule and the quick tests. ARGS go to pytest.
	$(PYTEST) -m "not slow" $(ARGS)

test-all: lint  ## The same, and the slow tests too.
	$(PYTEST) $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

extras: $(VENV)/.extras  ## PyTorch, WebGPU, LiteRT and the second runtimes.

notebooks: $(VENV)/.test  ## Remake the learners' notebooks from the solutions, and the demo's pictures.
	$(BIN)/ruff format -q notebooks/solutions
	$(BIN)/python -m labkit.course
	$(BIN)/python -m labkit.course.slides

bench: $(VENV)/.bench $(VENV)/.test $(VENV)/.extras  ## Every benchmark, or those named in ARGS.
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(ARGS)  # nbgrader runs alembic

# The core and lab 1, on other versions than the pinned ones.
CORE := -q -p no:cacheprovider tests/core tests/lab01 tests/test_every_lab.py -k "not test_every_lab or 01_"
TESTERS := pytest hypothesis huggingface-hub

test-oldest: $(VENV)/.test  ## On the lowest onnx, onnxruntime, numpy and ipywidgets allowed.
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-oldest -e . $(TESTERS) \
		$$(sed -En 's/^ *"(onnx|onnxruntime|numpy|ipywidgets)>=(.*)",$$/\1==\2/p' pyproject.toml)
	.venv-oldest/bin/python -m pytest $(CORE) tests/views/test_controls.py $(ARGS)

NEWEST ?= python3.14
test-newest: $(VENV)/.test  ## On the newest Python that onnxruntime supports.
	$(BIN)/uv venv -q --allow-existing --no-python-downloads --python $(NEWEST) .venv-newest
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-newest -c $(PINS) -e . $(TESTERS)
	.venv-newest/bin/python -m pytest $(CORE) $(ARGS)

# Under emulation. tests/emulated/arm.sh and windows.sh name what they need.
EMULATED := -m pytest -q -p no:cacheprovider tests/emulated/test_workbook.py

test-windows: .venv-windows/python  ## The commands, labs 1 and 2 and grading, under Wine.
	$< $(EMULATED) $(ARGS)

# It leaves out two slow tests of code that is the same on every Linux.
test-arm: .venv-arm/python  ## The same and lab 3's recording, on ARM Linux under QEMU.
	$< $(EMULATED) tests/emulated/test_arm.py -k "not lab_serves and not grading_a_notebook" $(ARGS)

.venv-%/python: tests/emulated/%.sh tests/emulated/common.sh $(VENV)/.test
	bash $< $(@D) $(BIN)

$(PINS): requirements.txt pyproject.toml
	@test -x $(BIN)/pip || { $(PYTHON) check_python.py && $(PYTHON) -m venv $(VENV); }
	sed 's/; extra ==.*//' requirements.txt > $@

$(VENV)/.base: $(PINS)
	$(call install,-e .)
	$(BIN)/python -m compileall -q labkit notebooks/lessons
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(call install,-e '.[$*]')
	touch $@

# PyTorch goes through pip, which honours a CPU-only build if one is configured.
# The second runtimes go last: no lab needs them, and OpenVINO wants a recent glibc on ARM.
$(VENV)/.extras: $(VENV)/.base
	$(PIP) install -q -c $(PINS) -e '.[export]'
	$(call install,-e '.[webgpu]' -e '.[litert]')
	if command -v npm > /dev/null; then npm install --silent --prefix $(VENV)/share/labkit \
		--ignore-scripts --no-audit --no-fund --no-update-notifier \
		"$$($(BIN)/python -c 'from labkit.backends.web import PINNED; print(PINNED)')"; fi
	$(call install,-e '.[runtimes]')
	touch $@
