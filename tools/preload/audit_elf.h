/* What libkdbfs-audit.so reads of a library that the loader has mapped, and so has checked. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#define DIGEST_TEXT_SIZE 17

/* base/digest.h's, in hex. */
void digest_text(const char *bytes, size_t size, char *text);

/* The value of a tag in the dynamic section, or 0. */
uintptr_t elf_dynamic(const struct link_map *map, long tag);

/* Empty if it has none. */
const char *elf_soname(const struct link_map *map);

/* Whether it needs a library whose name starts so. */
bool elf_needs(const struct link_map *map, const char *prefix);

/* The address of a symbol that it defines, or NULL. */
void *elf_find(const struct link_map *map, const char *name);

/* Whether it needs another file's thread-local variable at a fixed offset. */
bool elf_imports_tls(const struct link_map *map);

/* The segment of thread-local storage; zeroed if there is none. */
Elf64_Phdr elf_tls(const char *path);

/* `build` is a build ID, or the digest of a file that has none, as object/library.h gives them. */
bool elf_is_build(long fd, const char *build);
