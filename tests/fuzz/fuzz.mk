# libFuzzer targets, one for each fuzz_NAME.c. They have their own objects, whatever CC and SANITIZE
# are. `make fuzz-NAME` runs one; a failing input is kept in $(FUZZ), and the program replays it.

FUZZ_CC ?= clang-19
FUZZ_SECONDS ?= 60
FUZZ_RUNS ?= 10000

FUZZ := $(PLAIN_BUILD)/fuzz
FUZZ_FLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_PROGRAMS := $(FUZZ_NAMES:%=$(FUZZ)/fuzz_%)
FUZZ_CORE := $(patsubst $(BUILD)/%,$(FUZZ)/%,$(CORE)) $(FUZZ)/fs/mount/options.o \
	$(patsubst %,$(FUZZ)/tools/kdb/%.o,cli/log_text cli/log_keys code/layout code/yaml)
FUZZ_OBJECTS := $(FUZZ_CORE) $(FUZZ_NAMES:%=$(FUZZ)/tests/fuzz/fuzz_%.o)
FUZZ_LONG := $(FUZZ_NAMES:%=fuzz-%)
FUZZ_QUICK := $(FUZZ_NAMES:%=fuzz-quick-%)
FUZZ_SEEDS := $(FUZZ_NAMES:%=fuzz-seeds-%)

.PHONY: fuzz fuzz-quick $(FUZZ_LONG) $(FUZZ_QUICK) $(FUZZ_SEEDS)

$(FUZZ_OBJECTS): $(FUZZ)/%.o: %.c | check-libraries
	$(call step,CC,$@)$(FUZZ_CC) $(filter-out $(SANITIZE_FLAGS),$(KDBFS_CFLAGS)) $(CPPFLAGS) \
		$(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ)/libfuzzed.a: $(FUZZ_CORE)
	$(call step,AR,$@)$(RM) $@ && $(AR) qcs $@ $^

$(FUZZ_PROGRAMS): $(FUZZ)/%: $(FUZZ)/tests/fuzz/%.o $(FUZZ)/libfuzzed.a
	$(call step,LINK,$@)$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

$(FUZZ_SEEDS): fuzz-seeds-%: kernels
	@PYTHONPATH=tests/support $(PYTHON) tests/fuzz/seeds.py $* $(KERNELS) $(FUZZ)/seeds/$*

# $(call fuzz_run,CORPUS,FLAGS) prints one line, or the end of the log if the target fails.
fuzz_run = mkdir -p $(1) && \
	if $(FUZZ)/fuzz_$* $(2) -timeout=10 -artifact_prefix=$(FUZZ)/$*- $(1) $(FUZZ)/seeds/$* \
		>$(FUZZ)/$@.log 2>&1; \
	then echo "fuzz_$*: $$(grep DONE $(FUZZ)/$@.log)"; \
	else tail -n 60 $(FUZZ)/$@.log >&2; exit 1; fi

# The long form adds to its corpus from run to run; the quick one starts from the seeds each time.
$(FUZZ_LONG): fuzz-%: $(FUZZ)/fuzz_% fuzz-seeds-%
	@$(call fuzz_run,$(FUZZ)/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

$(FUZZ_QUICK): fuzz-quick-%: $(FUZZ)/fuzz_% fuzz-seeds-%
	@$(RM) -r $(FUZZ)/quick/$* && $(call fuzz_run,$(FUZZ)/quick/$*,-seed=1 -runs=$(FUZZ_RUNS))

# Each of its runs opens a database and decodes every row, twice.
fuzz-quick-pack: FUZZ_RUNS = 500
fuzz-quick-fatbin fuzz-quick-kpack: FUZZ_RUNS = 3000

fuzz: $(FUZZ_LONG)
fuzz-quick: $(FUZZ_QUICK)

-include $(FUZZ_OBJECTS:.o=.d)
