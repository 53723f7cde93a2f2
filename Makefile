# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard $(addprefix kernels/fastbandit_kernels/*., pyx pxd pxi))
STUBS := $(basename $(notdir $(wildcard kernels/fastbandit_kernels/*.pyi)))
ONE_THREAD := FASTBANDIT_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1
LOWEST := build/lowest
IN_PARALLEL := --numprocesses logical --maxprocesses 8 --dist worksteal
# Long tests of our own logic, which no dependency's version changes.
SLOW := $(addprefix --ignore tests/test_, conformance.py hierarchical.py joiner.py late_costs.py \
	linucb.py serving_crashes.py stateful.py)
ON_CHECKED = PYTHONPATH=$(CURDIR)/build/checked/lib:$(CURDIR)/tests PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:quarantine_size_mb=16 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)"

.PHONY: demo service test test-lowest checked test-checked fuzz lint bench clean

demo: .venv/built
	$(BIN)/fastbandit replay

service: .venv/built .venv/extra-example
	$(BIN)/uvicorn --app-dir examples service:app

test: .venv/built .venv/extra-test
	$(BIN)/pytest $(IN_PARALLEL)

# The quick tests, with every lower bound in pyproject.toml installed. Those old versions call
# what their own, newer dependencies have deprecated.
test-lowest: .venv/built $(LOWEST)/installed
	FASTBANDIT_TEST_DATA= PYTHONPATH=$(CURDIR):$(CURDIR)/kernels \
	$(LOWEST)/bin/pytest $(IN_PARALLEL) $(SLOW) -W ignore::DeprecationWarning

# The kernels, built with bounds checks and AddressSanitizer. Needs GCC on Linux.
checked: .venv/built .venv/extra-test .venv/extra-lint
	FASTBANDIT_CHECKED=1 $(BIN)/python setup.py -q build_ext -b build/checked/lib -t build/checked/o
	cp kernels/fastbandit_kernels/*.py build/checked/lib/fastbandit_kernels/

test-checked: checked
	$(ON_CHECKED) $(BIN)/pytest --ignore-glob='*test_tables*' --ignore-glob='*test_writing*' \
	--ignore-glob='*test_serving*' --ignore-glob='*test_example*' --ignore-glob='*test_limits*'

# For instance: make fuzz FUZZ="load vw --seconds 600"
fuzz: checked
	$(ON_CHECKED) $(BIN)/python -m fuzz $(FUZZ)

lint: .venv/built .venv/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $(KERNELS)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	MYPYPATH=kernels $(BIN)/stubtest --ignore-missing-stub $(addprefix fastbandit_kernels., $(STUBS))

bench: .venv/built .venv/extra-bench
	$(ONE_THREAD) $(BIN)/pytest bench -q -rN -W ignore --benchmark-quiet

clean:
	rm -rf .venv build dist *.egg-info kernels/fastbandit_kernels/*.so

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/built: pyproject.toml setup.py $(KERNELS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# An extra's packages alone, so that the kernels are not built again for each.
.venv/extra-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python .ci/requirements.py $* > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

$(LOWEST)/installed: pyproject.toml .ci/requirements.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python .ci/requirements.py --lowest test > $@.txt
	$(LOWEST)/bin/pip install --quiet --requirement $@.txt
	touch $@
