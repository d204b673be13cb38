# libkdbfs-preload.so. It loads into other people's programs, so it is never sanitized, has its own
# hidden copy of fs/base and libmd, and is linked as C: it needs nothing but an old glibc.

LIBDIR ?= $(PREFIX)/lib
PRELOAD := $(BUILD)/libkdbfs-preload.so
PRELOAD_OBJECTS := $(patsubst %,$(BUILD)/pic/%.o,$(basename $(wildcard tools/preload/*.c) \
	tools/preload/hooks.cpp $(addprefix fs/base/,buffer error log md5 stem text)))
# MIOpen's exceptions need the unwind tables to pass through.
PRELOAD_FLAGS = $(CPPFLAGS) $(filter-out -fsanitize% -flto%,$(CFLAGS)) -fPIC -fvisibility=hidden \
	-ffunction-sections -fdata-sections -fasynchronous-unwind-tables -MMD -MP
# Not -Wpedantic: base/span.h has C's compound literals.
PRELOAD_CXXFLAGS := -std=c++17 -iquote fs -iquote tools -fno-exceptions -fno-rtti \
	-Wall -Wextra -Wconversion -Wshadow -Wundef

.PHONY: install-preload uninstall-preload

all: $(PRELOAD)
objects: $(BUILD)/pic/tools/preload/hooks.o
install: install-preload
uninstall: uninstall-preload

$(BUILD)/pic/%.o: %.c | check-libraries
	$(call step,CC,$@)$(CC) $(filter-out $(SANITIZE_FLAGS),$(KDBFS_CFLAGS)) $(PRELOAD_FLAGS) \
		-c -o $@ $<

$(BUILD)/pic/%.o: %.cpp
	$(call step,CXX,$@)$(CXX) $(PRELOAD_CXXFLAGS) $(PRELOAD_FLAGS) -c -o $@ $<

# Before glibc 2.34, dlopen is in libdl.
$(PRELOAD): $(PRELOAD_OBJECTS)
	$(call step,LINK,$@)$(CC) $(filter-out -fsanitize%,$(LDFLAGS)) -shared -o $@ $^ -l:libmd.a \
		-Wl,-z,defs,--gc-sections,--exclude-libs,ALL,--no-as-needed -l:libdl.so.2

install-preload: $(PRELOAD)
	install -D -m 644 $< "$(DESTDIR)$(LIBDIR)/kdbfs/$(notdir $<)"

uninstall-preload:
	$(RM) "$(DESTDIR)$(LIBDIR)/kdbfs/$(notdir $(PRELOAD))"
	@rmdir "$(DESTDIR)$(LIBDIR)/kdbfs" 2>/dev/null || true

-include $(PRELOAD_OBJECTS:.o=.d)
