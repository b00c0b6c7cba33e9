MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
DEVICE ?= cpu
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 4
PREFIX ?= /usr/local

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keel
PYTHON := $(CACHE)/venv/bin/python
SPEECH := $(CACHE)/venv/speech
PRESET = $(if $(filter cpu,$(DEVICE)),release,$(DEVICE))
# A CUDA package has code for every card.
DEB_PRESET = $(patsubst cuda,cuda-all,$(PRESET))
FOUND_PRESET = $(shell scripts/pick-preset.sh)
# More jobs than cores only costs memory: the largest files take 1 GB each to compile.
JOBS ?= $(shell nproc)
# Only the whole program has the threads of a transcription, a session, or a reply on its way.
THREADED_E2E := tests/e2e/test_audio.py::test_a_reply_is_the_same_in_any_company \
  tests/e2e/test_http.py::test_one_connection_carries_a_stream_and_then_more \
  tests/e2e/test_http.py::test_a_client_that_leaves_frees_the_only_slot \
  tests/e2e/test_realtime.py::test_a_client_that_leaves_cancels_its_response

.PHONY: release cuda cuda-all hip run install deb test test-programs test-package sanitize fuzz \
  tsan arm amd hip-newer lint python clean

release cuda cuda-all hip:
	@scripts/install-packages.sh build $(filter cuda hip,$(@:-all=))
	cmake --preset $@ --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/$@ -j $(JOBS) --target keel libkeel

run:
	@$(MAKE) --no-print-directory $(FOUND_PRESET)
	build/$(FOUND_PRESET)/keel serve $(MODEL) $(ARGS)

install: $(PRESET)
	cmake --install build/$(PRESET) --prefix $(PREFIX)

deb: $(DEB_PRESET)
	@scripts/install-packages.sh deb
	cpack --config build/$(DEB_PRESET)/CPackConfig.cmake -B build/deb

test-programs:
	@scripts/install-packages.sh build test $(filter cuda hip,$(DEVICE))
	cmake --preset $(PRESET) --log-level=WARNING -DKEEL_TESTS=ON $(CMAKE_FLAGS)
	cmake --build build/$(PRESET) -j $(JOBS)

test: python test-programs
	ctest --test-dir build/$(PRESET) -j $(JOBS) --output-on-failure
	$(PYTHON) -m pytest -q tests/e2e --keel=build/$(PRESET)/keel --device=$(DEVICE)

test-package: python $(PRESET)
	@scripts/install-packages.sh test deb
	$(PYTHON) -m pytest -q tests/package --build=build/$(PRESET)

sanitize:
	@scripts/install-packages.sh build test
	cmake --preset sanitize --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/sanitize -j $(JOBS) --target unit_tests
	ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure

fuzz:
	@scripts/install-packages.sh build test fuzz
	cmake --preset sanitize --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/sanitize -j $(JOBS) --target fuzzer
	tests/fuzz/run.py --seconds $(FUZZ_SECONDS) --jobs $(JOBS) $(ARGS) build/sanitize

tsan: export TSAN_OPTIONS += suppressions=$(CURDIR)/cmake/thread_sanitizer.supp
tsan: python
	@scripts/install-packages.sh build test
	cmake --preset tsan --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/tsan -j $(JOBS) --target unit_tests keel
	ctest --test-dir build/tsan -j $(JOBS) --output-on-failure --no-tests=error
	rm -f build/tsan/race.*
	TSAN_OPTIONS="$$TSAN_OPTIONS log_path=$(CURDIR)/build/tsan/race" \
	  $(PYTHON) -m pytest -q --keel=build/tsan/keel $(THREADED_E2E)
	@! grep -sh '' build/tsan/race.*

arm:
	@scripts/install-packages.sh build arm
	cmake --preset arm --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/arm -j $(JOBS) --target kernels_test
	ctest --test-dir build/arm -j $(JOBS) --output-on-failure --no-tests=error

hip-newer:
	@scripts/install-packages.sh build hip
	cmake --preset $@ --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build/$@ -j $(JOBS) --target keel_gpu

amd: python hip hip-newer
	$(PYTHON) -m pytest -q tests/amd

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
	@cmp -s tests/requirements-speech.txt $(SPEECH)/requirements.txt || { \
	  rm -rf $(SPEECH) && \
	  $(PYTHON) -m pip install --quiet --no-compile --no-deps --target $(SPEECH) \
	    -r tests/requirements-speech.txt && \
	  cp tests/requirements-speech.txt $(SPEECH)/requirements.txt; }

clean:
	rm -rf build
