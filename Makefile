# Each target sets up what it needs, in .venv. Tests run against the installed wheel.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(shell find src/ebbing -name '*.py' -o -name '*.py[ix]' -o -name '*.px[di]' -o -name '*.h')
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The wheel is built once, and every environment installs that file.
BUILT = $$(echo .venv/wheel/*.whl)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
ZIG = $(BIN)/python -m ziglang cc -target $(TARGET)
# How the folders of pgvector and MongoDB start. Under root, PostgreSQL runs as nobody, who may not
# be able to read this checkout.
SERVERS ?= $(if $(SUDO),$(CURDIR)/.venv/server,/tmp/ebbing)
bin_with = $(shell test -x '$(SERVERS)-$(1)/bin/$(2)' && echo '$(SERVERS)-$(1)/bin')
export EBBING_PGVECTOR ?= $(call bin_with,pgvector,initdb)
export EBBING_MONGODB ?= $(call bin_with,mongodb,mongod)

.PHONY: demo test test-wheel lint docs api bench bench-quick sanitize stress cross pictures postgres servers

demo: .venv/ebbing
	@$(BIN)/python examples/demo.py

# Each core has a test of its own, so OpenBLAS's threads would only spin.
test: lint servers
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto -p no:benchmark $(ARGS)

# What the wheel workflow runs on each wheel. WITH adds requirements, such as numpy==2.0.0.
test-wheel: .venv/ebbing
	OPENBLAS_NUM_THREADS=1 $(BIN)/python .ci/test_wheel.py $(BUILT) $(WITH)

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint src
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		$(subst /,.,$(patsubst src/%.pyi,%,$(wildcard src/ebbing/*/*.pyi)))
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/sphinx-build -q -W --keep-going docs build/docs

api: .venv/test
	$(BIN)/python docs/write_api.py

bench: .venv/bench servers
	$(BIN)/python -m benchmarks.run $(ARGS)

bench-quick: .venv/bench servers
	$(BIN)/pytest -q benchmarks --quick --benchmark-max-time=0.01 --benchmark-min-rounds=1 $(ARGS)

# The suite with bounds checks, AddressSanitizer and UBSan. Needs gcc on Linux.
sanitize: .venv/test servers
	EBBING_SANITIZE=1 $(BIN)/pip install -q --no-deps --upgrade --target build/sanitized .
	PYTHONPATH=$(CURDIR)/build/sanitized PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(BIN)/pytest -q -n auto -p no:benchmark $(ARGS)

# Thirty times the property examples, a million calls for leaks, and 2^31 rows. Needs 20 GB.
stress: .venv/test servers
	EBBING_STRESS=1 EBBING_EXAMPLES=2000 $(BIN)/pytest -q -n 2 -p no:benchmark $(ARGS)

# Compiles and links for macOS and Windows, and runs nothing. Needs micromamba, for their headers.
cross: cross-osx-arm64 cross-osx-64 cross-win-64
cross-osx-arm64: TARGET := aarch64-macos
cross-osx-64: TARGET := x86_64-macos
cross-win-64: TARGET := x86_64-windows-gnu
cross-osx-arm64: WHEEL := macosx_14_0_arm64
cross-osx-64: WHEEL := macosx_14_0_x86_64
cross-win-64: WHEEL := win_amd64
cross-osx-%: LINK = -undefined dynamic_lookup
cross-win-64: LINK = build/$@/libs/python313.lib
cross-%: .venv/cross
	rm -rf build/$@
	CONDA_OVERRIDE_OSX=14 micromamba create -qy -p $(CURDIR)/build/$@ --platform $* -c conda-forge python=3.13
	$(BIN)/pip install -q --target build/$@/numpy --platform $(WHEEL) --python-version 3.13 --only-binary :all: numpy
	CC="$(ZIG)" LDSHARED="$(ZIG) -shared $(LINK)" \
		CFLAGS="$$(find build/$@ -name pyconfig.h -printf '-I%h ' -o -name _numpyconfig.h -printf '-I%h/.. ')" \
		$(BIN)/python setup.py -q build_ext --build-lib build/$@/ebbing --build-temp build/$@/objects

pictures: .venv/test
	$(BIN)/python -m benchmarks.pictures

# Debian 12 has neither pgvector nor MongoDB, and conda-forge has both.
servers: postgres
	@[ -n "$$EBBING_PGVECTOR" ] || ls /usr/share/postgresql/*/extension/vector.control >/dev/null 2>&1 || \
		$(call from_conda,pgvector,postgresql pgvector,EBBING_PGVECTOR)
	@[ -n "$$EBBING_MONGODB" ] || command -v mongod >/dev/null || \
		$(call from_conda,mongodb,mongodb,EBBING_MONGODB)

from_conda = { command -v micromamba >/dev/null && micromamba create -qy -p '$(SERVERS)-$(1)' -c conda-forge $(2); } || \
	echo "Could not install $(1) with micromamba. Its tests are skipped unless $(3) names a server's bin folder."

postgres:
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		if command -v brew >/dev/null; then brew install postgresql@17 && brew link -f postgresql@17; \
		else $(SUDO) apt-get update -q && $(SUDO) apt-get install -qy postgresql; fi
	@PATH="$$PATH:/usr/sbin"; command -v pgbouncer >/dev/null || \
		if command -v brew >/dev/null; then brew install pgbouncer; \
		else $(SUDO) apt-get update -q && $(SUDO) apt-get install -qy pgbouncer; fi

.venv/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q 'pip>=25.1'
	@touch $@

.venv/ebbing: .venv/pip $(SOURCES)
	rm -rf build .venv/wheel
	$(BIN)/pip wheel -q --no-deps --wheel-dir .venv/wheel .
	$(BIN)/pip install -q --no-deps --force-reinstall $(BUILT)
	$(BIN)/pip install -q "$(BUILT)[sql]"
	@touch $@

.venv/test: pyproject.toml | .venv/ebbing
	$(BIN)/pip install -q --no-compile --group lint --group test \
		"$(BUILT)[sql,plot,langchain,llamaindex,langgraph,mem0,chroma,qdrant,mongodb]"
	@touch $@

.venv/docs: pyproject.toml | .venv/test
	$(BIN)/pip install -q --group docs
	@touch $@

.venv/bench: pyproject.toml | .venv/test
	$(BIN)/pip install -q --no-compile --group bench
	@touch $@

.venv/cross: .venv/pip
	$(BIN)/pip install -q ziglang 'setuptools>=77' Cython numpy
	@touch $@
