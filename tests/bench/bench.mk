# The benchmarks. docs/performance.md describes them.

BENCH_ARGS ?=
BENCH_CLIENTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
BENCH_NEEDS := all kernels $(BENCH_CLIENTS) check-fuse
BENCH_ENV = $(filter-out KDBFS_CHECK_LOCKS=%,$(RUN_ENV)) PYTHONPATH=tests/support

# $(call bench,SCRIPT). KDB travels in the environment, so that any file name arrives whole.
bench = $(BENCH_ENV) $(PYTHON) tests/bench/$(1).py $(BENCH_ARGS) \
	$${KDBFS_BENCH_STORE:+-- "$$KDBFS_BENCH_STORE"}

.PHONY: bench run-bench bench-scale bench-loads bench-release bench-docs bench-merge bench-libraries \
	bench-warm-up bench-starts run-bench-warm_up run-bench-starts bench-saves bench-nodes

$(BENCH_CLIENTS): %: %.o
	$(LINK)

# A second make does the work, because the first has read pkg-config before the packages came.
bench:
	@$(PACKAGES_SH) install build demo bench
	@$(MAKE) run-bench
	@$(if $(value KDB)$(filter --only% --shrink% --against% --kdbfs%,$(BENCH_ARGS)),:,\
		$(MAKE) bench-libraries && $(MAKE) bench-warm-up && $(MAKE) bench-starts)

bench-warm-up bench-starts: bench-%:
	@$(PACKAGES_SH) install build demo miopen
	@$(MAKE) run-bench-$(subst -,_,$*)

run-bench-warm_up run-bench-starts: run-bench-%: all kernels check-fuse real-miopen
	@$(BENCH_ENV) KDBFS_MIOPEN=$(REAL)/prefix tests/miopen/isolate.sh $(REAL)/debian \
		$(PYTHON) tests/bench/$*.py $(BENCH_ARGS)

bench-saves: all standins check-fuse
	@$(call bench,saves)

bench-nodes: all kernels check-fuse last-release
	@$(call bench,nodes) --release $(abspath $(LAST_RELEASE_BUILD))/kdb

bench-merge bench-libraries bench-saves bench-nodes: export KDBFS_BENCH_STORE :=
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
bench-docs: FOR_USERS = BENCH_ARGS="--docs docs/performance.md $(BENCH_ARGS) $$only"
bench-docs: FOR_DEVELOPERS = BENCH_ARGS="--docs docs/benchmarks.md $(BENCH_ARGS)"
bench-docs:
	@only=; for goal in bench bench-saves bench-nodes; do $(MAKE) $$goal KDB= $(FOR_USERS) || exit; done
	@for goal in bench-scale bench-loads bench-merge; do \
		$(MAKE) $$goal KDB= $(FOR_DEVELOPERS) || exit; done
	@only="--only warm,order,random,stock,ls,copy"; [ -z "$$KDBFS_BENCH_STORE" ] || \
		{ $(MAKE) bench-loads $(FOR_DEVELOPERS) && $(MAKE) bench $(FOR_USERS); }
