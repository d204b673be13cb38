# The benchmarks. docs/performance.md describes them.

BENCH_ARGS ?=
BENCH_PAGE ?= docs/performance.md
BENCH_CLIENTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
BENCH_NEEDS := all kernels $(BENCH_CLIENTS) check-fuse

# $(call bench,SCRIPT). KDB travels in the environment, so that any file name arrives whole.
bench = $(RUN_ENV) PYTHONPATH=tests/support $(PYTHON) tests/bench/$(1).py $(BENCH_ARGS) \
	$${KDBFS_BENCH_STORE:+-- "$$KDBFS_BENCH_STORE"}

.PHONY: bench run-bench bench-scale bench-loads bench-release bench-docs bench-merge bench-libraries \
	bench-warm-up run-bench-warm-up

$(BENCH_CLIENTS): %: %.o
	$(LINK)

# A second make does the work, because the first has read pkg-config before the packages came.
bench:
	@$(PACKAGES_SH) install build demo bench
	@$(MAKE) run-bench
	@$(if $(value KDB)$(filter --only% --shrink% --against% --kdbfs%,$(BENCH_ARGS)),:,\
		$(MAKE) bench-libraries && $(MAKE) bench-warm-up)

bench-warm-up:
	@$(PACKAGES_SH) install build demo miopen
	@$(MAKE) run-bench-warm-up

run-bench-warm-up: all check-fuse real-miopen
	@$(filter-out KDBFS_CHECK_LOCKS=%,$(RUN_ENV)) PYTHONPATH=tests/support KDBFS_MIOPEN=$(REAL)/prefix \
		tests/miopen/isolate.sh $(REAL)/debian $(PYTHON) tests/bench/warm_up.py $(BENCH_ARGS)

bench-merge bench-libraries: export KDBFS_BENCH_STORE :=
bench-merge: all
	@$(call bench,merging)

bench-libraries: all kernels
	@$(call bench,libraries)

run-bench bench-loads bench-docs: export KDBFS_BENCH_STORE := $(value KDB)

run-bench: $(BENCH_NEEDS)
	@$(call bench,bench)

bench-release: last-release
	@$(MAKE) bench BENCH_ARGS="--against $(LAST_RELEASE_BUILD)/kdbfs --rounds 7 $(BENCH_ARGS)"

bench-scale: export KDBFS_BENCH_STORE :=
bench-scale: $(BENCH_NEEDS)
	@$(call bench,scale)

bench-loads: $(BENCH_NEEDS) $(BUILD)/standin/embedded-5.4-cxx11/lib/libMIOpen.so
	@$(call bench,loads)

# One after another, so that none disturbs the next. KDB adds the figures for that store.
bench-docs: TO_PAGE = --docs $(BENCH_PAGE) $(BENCH_ARGS)
bench-docs:
	@for goal in bench bench-scale bench-loads bench-merge; do \
		$(MAKE) $$goal KDB= BENCH_ARGS="$(TO_PAGE)" || exit; done
	@[ -z "$$KDBFS_BENCH_STORE" ] || { $(MAKE) bench-loads BENCH_ARGS="$(TO_PAGE)" && \
		$(MAKE) bench BENCH_ARGS="$(TO_PAGE) --only warm,order,random,stock,ls,copy"; }
