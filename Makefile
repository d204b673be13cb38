CFLAGS ?= -O2 -g
BUILD ?= build
PACKAGES := fuse3 sqlite3 libzstd zlib libmd libelf ck
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wvla -Wundef -Wwrite-strings
KDBFS_CFLAGS := -std=c17 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -pthread -iquote fs $(WARNINGS) \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBS := -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lbz2 -pthread

CORE := $(patsubst %.c,$(BUILD)/%.o,$(filter-out fs/mount/%,$(wildcard fs/*/*.c)))
MOUNT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard fs/mount/*.c))

all: $(BUILD)/kdbfs

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(KDBFS_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/libcore.a: $(CORE)
	$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/kdbfs: $(MOUNT) $(BUILD)/libcore.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

-include $(CORE:.o=.d) $(MOUNT:.o=.d)
