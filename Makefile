MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
DEVICE ?= cpu
CMAKE_FLAGS ?=

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keel
PYTHON := $(CACHE)/venv/bin/python
PRESET = $(if $(filter cpu,$(DEVICE)),release,$(DEVICE))
FOUND_PRESET = $(shell scripts/pick-preset.sh)
# More jobs than cores only costs memory: the largest files take 1 GB each to compile.
JOBS ?= $(shell nproc)

.PHONY: release cuda hip run test sanitize arm lint python clean

release cuda hip:
	@scripts/install-packages.sh build $(filter cuda hip,$@)
	cmake --preset $@ --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/$@ -j $(JOBS) --target keel

run:
	@$(MAKE) --no-print-directory $(FOUND_PRESET)
	build/$(FOUND_PRESET)/keel serve $(MODEL) $(ARGS)

test: python
	@scripts/install-packages.sh build test $(filter cuda hip,$(DEVICE))
	cmake --preset $(PRESET) --log-level=WARNING -DKEEL_TESTS=ON $(CMAKE_FLAGS)
	cmake --build build/$(PRESET) -j $(JOBS)
	ctest --test-dir build/$(PRESET) -j $(JOBS) --output-on-failure
	$(PYTHON) -m pytest -q tests/e2e --keel=build/$(PRESET)/keel --device=$(DEVICE)

sanitize:
	@scripts/install-packages.sh build test
	cmake --preset sanitize --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/sanitize -j $(JOBS) --target unit_tests
	ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure

arm:
	@scripts/install-packages.sh build arm
	cmake --preset arm --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/arm -j $(JOBS) --target kernels_test
	ctest --test-dir build/arm -j $(JOBS) --output-on-failure --no-tests=error

lint: python
	@scripts/install-packages.sh build test arm cuda hip lint
	git ls-files -z '*.h' '*.cpp' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	cmake --preset release --log-level=WARNING -DKEEL_TESTS=ON $(CMAKE_FLAGS)
	cmake --preset hip --log-level=WARNING $(CMAKE_FLAGS)
	cmake --preset cuda --log-level=WARNING $(CMAKE_FLAGS)
	cmake --preset arm --log-level=WARNING $(CMAKE_FLAGS)
	$(PYTHON) scripts/tidy.py --cache $(CACHE)/tidy --arm build/arm \
	  build/release build/hip build/cuda

python:
	@scripts/install-packages.sh python
	@cmp -s tests/requirements.txt $(CACHE)/venv/requirements.txt || { \
	  python3 -m venv $(CACHE)/venv && \
	  $(PYTHON) -m pip install --quiet --no-compile -r tests/requirements.txt && \
	  cp tests/requirements.txt $(CACHE)/venv/; }

clean:
	rm -rf build
