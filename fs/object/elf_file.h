/*
 * The one ELF reader, for either class and byte order. It reads untrusted bytes, borrows them and
 * allocates nothing. Not libelf, which shows a cut-off section table as no table.
 */
#pragma once

#include "base/cursor.h"
#include "object/gpu.h"
#include "object/magic.h"

#include <elf.h>

struct elf_table {
    uint64_t offset, entry_size, count;
};

struct elf_file {
    struct span bytes;
    size_t word; /* bytes in an address or an offset */
    bool big_endian;
    uint64_t type, machine;
    uint32_t flags;
    struct elf_table segments, sections;
    uint64_t names; /* the section that holds the sections' names */
};

/* A section, or with only `type` and `bytes` a segment. */
struct elf_part {
    uint64_t name, type, flags, address, offset, size, link, info, alignment;
    struct span bytes; /* absent unless all are in the file */
};

struct elf_symbol {
    uint64_t name, info, other, section, value, size;
};

/* Reads the header. OBJECT_ELF means only that it is whole, for any machine. */
enum object_shape elf_file_open(struct span bytes, struct elf_file *elf);

/* Whether it has a whole section table, which also bounds the count by the file's size. */
bool elf_has_section_table(const struct elf_file *elf);

/* Zeroed if there is no such entry. */
struct elf_part elf_section(const struct elf_file *elf, uint64_t index);
struct elf_part elf_segment(const struct elf_file *elf, uint64_t index);

/* The first of its type. Zeroed if it has none. */
struct elf_part elf_find_section(const struct elf_file *elf, uint32_t type);

/* The string at `offset` in a string table, cut at ELF_NAME_MAX bytes. */
#define ELF_NAME_MAX 65536
struct span elf_string(struct span strings, uint64_t offset);

/* The bytes from a symbol to the end of its section. */
struct span elf_symbol_bytes(const struct elf_file *elf, const struct elf_symbol *symbol);

struct cursor elf_cursor(const struct elf_file *elf, struct span bytes);

/* These two step through a part's bytes, and are false at their end. */
bool elf_next_symbol(const struct elf_file *elf, struct cursor *table, struct elf_symbol *symbol);
bool elf_next_note(struct cursor *notes, const char *owner, uint32_t type, struct span *value);

/* Whether the file is all there, and for AMDGPU. The time is linear in its size. */
enum object_shape elf_file_shape(struct span bytes);

/* Needs the header alone. */
struct gpu_name elf_file_gpu(struct span bytes);
