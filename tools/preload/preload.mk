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

# glibc 2.34 moved these from libdl into libc, and an older loader refuses a symbol that is tied to
# the wrong file. Linking against this empty libdl ties them to no file and no version.
$(BUILD)/pic/libdl.so: tools/preload/preload.mk
	$(call step,LINK,$@)printf 'void %s(void) {}\n' dladdr dlclose dlerror dlopen dlsym | \
		$(CC) -shared -nostdlib -fPIC -Wl,-soname,libdl.so.2 -o $@ -x c -

$(PRELOAD): $(PRELOAD_OBJECTS) $(BUILD)/pic/libdl.so
	$(call step,LINK,$@)$(CC) $(filter-out -fsanitize%,$(LDFLAGS)) -shared -o $@ $^ -l:libmd.a \
		-Wl,-z,defs,--gc-sections,--exclude-libs,ALL

install-preload: $(PRELOAD)
	install -D -m 644 $< "$(DESTDIR)$(LIBDIR)/kdbfs/$(notdir $<)"

uninstall-preload:
	$(RM) "$(DESTDIR)$(LIBDIR)/kdbfs/$(notdir $(PRELOAD))"
	@rmdir "$(DESTDIR)$(LIBDIR)/kdbfs" 2>/dev/null || true

-include $(PRELOAD_OBJECTS:.o=.d)
