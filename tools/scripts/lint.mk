# Formatters and linters. Each check is a target of its own, so `make -j -k lint` shows them all.

# Named by version: another release formats and warns differently.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
STRICT_COMPILERS ?= gcc clang-19

find_sources = $(sort $(shell find fs tools tests -name '$(1)'))
LINT_C := $(call find_sources,*.c)
LINT_CXX := $(call find_sources,*.cpp)
FORMATTED = $(LINT_C) $(LINT_CXX) $(foreach kind,h hpp cl,$(call find_sources,*.$(kind)))
TIDY_RUNS := $(addprefix tidy/,$(LINT_C))
TIDY_CXX_RUNS := $(addprefix tidy/,$(LINT_CXX))
STRICT_RUNS := $(addprefix strict/,$(STRICT_COMPILERS))
LINTS := lint-format lint-layers lint-cycles lint-python lint-shell lint-man lint-warnings lint-tidy

.PHONY: format lint $(LINTS) $(TIDY_RUNS) $(TIDY_CXX_RUNS) $(STRICT_RUNS)

format:
	@$(CLANG_FORMAT) -i $(FORMATTED)

lint: $(LINTS)

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(FORMATTED)

lint-layers:
	@$(PYTHON) tools/scripts/check_layers.py

lint-cycles: $(PRODUCT_OBJECTS)
	@$(PYTHON) -B tools/scripts/check_cycles.py . $(BUILD)

lint-python:
	flake8 tools tests
	mypy --cache-dir=$(BUILD)/mypy $(wildcard tools/*/*.py tests/bench/*.py) tests/miopen/unpack.py

lint-shell:
	shellcheck .ci/run $(call find_sources,*.sh) $(call find_sources,*.bash)

# The style level is left out: it depends on which other manuals this machine has.
lint-man:
	mandoc -Tlint -Wwarning $(wildcard docs/*.[1-8])

# For gcc a full, optimised compile: several of its warnings come from its later passes.
lint-warnings: $(STRICT_RUNS)
$(STRICT_RUNS): strict/%:
	@$(MAKE) CC=$* CXX=$(subst gcc,g++,$(subst clang,clang++,$*)) \
		CFLAGS='$(if $(findstring gcc,$*),-O2,-O0) -Werror' BUILD=$(BUILD)/strict-$* objects

# The analyser's steps for each function. Its own default, 225000, would take CI past 20 minutes.
TIDY_STEPS ?= 10000

lint-tidy: $(TIDY_RUNS) $(TIDY_CXX_RUNS)
$(TIDY_RUNS): tidy/%: | check-libraries
	@$(CLANG_TIDY) --quiet $* -- $(KDBFS_CFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS)

tidy/tools/%.cpp: TIDY_CXXFLAGS = $(PRELOAD_CXXFLAGS)
tidy/tests/%.cpp: TIDY_CXXFLAGS = $(STANDIN_CXXFLAGS) $(call standin_flags,stock) -DSAMPLE='""'
tidy/tests/miopen/%.cpp: TIDY_CXXFLAGS = $(REAL_CXXFLAGS)
$(filter tidy/tests/miopen/%,$(TIDY_CXX_RUNS)): $(REAL_FACTS)
$(TIDY_CXX_RUNS): tidy/%: | check-libraries
	@$(CLANG_TIDY) --quiet $* -- $(TIDY_CXXFLAGS) -fno-caret-diagnostics
