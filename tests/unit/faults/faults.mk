# test_faults takes SQLite, bzip2 and zstd as archives, so that --wrap reaches their calls too.

FAULT_SUPPORT := $(call objects,$(wildcard tests/unit/faults/*.c))
FAULT_WRAPPED := malloc calloc realloc reallocarray strdup strndup vasprintf opendir \
	write pwrite64 ftruncate64 fsync fdatasync catalog_start_watching invalidations_await

OBJECTS += $(FAULT_SUPPORT)
objects: $(FAULT_SUPPORT)

$(BUILD)/tests/unit/test_faults: $(FAULT_SUPPORT)
$(BUILD)/tests/unit/test_faults: private LIBS := $(FAULT_WRAPPED:%=-Wl,--wrap=%) \
	$(BUILD)/libcore.a -l:libsqlite3.a -l:libbz2.a -l:libzstd.a $(LIBS) -lm -ldl
