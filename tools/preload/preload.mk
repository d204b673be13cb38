# libkdbfs-preload.so. It loads into other people's programs, so it is never sanitized, has its own
# hidden copy of fs/base and libmd, and is linked as C: it needs nothing but an old glibc.

LIBDIR ?= $(PREFIX)/lib
PRELOAD := $(BUILD)/libkdbfs-preload.so
PRELOAD_OBJECTS := $(patsubst %,$(BUILD)/pic/%.o,$(addprefix tools/preload/,cache host hooks) \
	$(addprefix fs/base/,buffer error log md5 stem text))
# MIOpen's exceptions need the unwind tables to pass through.
PRELOAD_FLAGS = $(CPPFLAGS) $(filter-out -fsanitize% -flto%,$(CFLAGS)) -fPIC -fvisibility=hidden \
	-ffunction-sections -fdata-sections -fasynchronous-unwind-tables -MMD -MP
# Not -Wpedantic: base/span.h has C's compound literals.
PRELOAD_CXXFLAGS := -std=c++17 -iquote fs -iquote tools -fno-exceptions -fno-rtti \
	-Wall -Wextra -Wconversion -Wshadow -Wundef

# libkdbfs-audit.so has no libc at all, so it takes none of the user's flags that might call one.
# It makes x86-64's system calls; elsewhere kdb run does without it.
AUDIT := $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),$(BUILD)/libkdbfs-audit.so)
AUDIT_OBJECTS := $(patsubst %,$(BUILD)/audit/%.o,fs/base/digest \
	$(addprefix tools/preload/,audit audit_elf audit_use))
AUDIT_FLAGS = $(CPPFLAGS) $(filter -g% -ffile-prefix-map% -fcf-protection% -Werror,$(CFLAGS)) -O2 \
	-fPIC -fno-builtin -fno-stack-protector -Wp,-U_FORTIFY_SOURCE -fvisibility=hidden -MMD -MP

.PHONY: install-preload uninstall-preload

all: $(PRELOAD) $(AUDIT)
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

# Where libmd comes with no archive, the library needs libmd.so wherever it is loaded.
PRELOAD_MD = $(or $(wildcard $(shell pkg-config --variable=libdir libmd)/libmd.a), \
	$(shell pkg-config --libs libmd))

$(PRELOAD): $(PRELOAD_OBJECTS) $(BUILD)/pic/libdl.so
	$(call step,LINK,$@)$(CC) $(filter-out -fsanitize%,$(LDFLAGS)) -shared -o $@ $^ $(PRELOAD_MD) \
		-Wl,-z,defs,--gc-sections,--exclude-libs,ALL

$(BUILD)/audit/%.o: %.c | check-libraries
	$(call step,CC,$@)$(CC) $(filter-out $(SANITIZE_FLAGS),$(KDBFS_CFLAGS)) $(AUDIT_FLAGS) -c -o $@ $<

$(BUILD)/libkdbfs-audit.so: $(AUDIT_OBJECTS)
	$(call step,LINK,$@)$(CC) $(filter-out -fsanitize%,$(LDFLAGS)) -shared -nostdlib -o $@ $^ \
		-Wl,-z,defs,-z,now,-z,noseparate-code

install-preload: $(PRELOAD) $(AUDIT)
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)/kdbfs" $^

uninstall-preload:
	$(RM) $(foreach name,preload audit,"$(DESTDIR)$(LIBDIR)/kdbfs/libkdbfs-$(name).so")
	@rmdir "$(DESTDIR)$(LIBDIR)/kdbfs" 2>/dev/null || true

-include $(PRELOAD_OBJECTS:.o=.d) $(AUDIT_OBJECTS:.o=.d)
