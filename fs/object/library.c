#include "object/library.h"

#include "base/cleanup.h"
#include "base/digest.h"
#include "object/elf_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* The URI by which only an embedded build opens the databases inside it, from ROCm 4.0 on. */
#define EMBEDDED_URI "file:ignoredFilename?ptr="

/* Every signature's mangled name starts so. */
#define LOAD_SYMBOL "_ZN6miopen10LoadBinary"
#define SAVE_SYMBOL "_ZN6miopen10SaveBinary"

void library_free(struct library *library)
{
    free(library->soname);
    free(library->rpath);
    free(library->runpath);
    vector_free_items(&library->needed);
    *library = (struct library){0};
}

static char **field_for(struct library *library, uint64_t tag)
{
    if (tag == DT_SONAME)
        return &library->soname;
    if (tag == DT_RPATH)
        return &library->rpath;
    return tag == DT_RUNPATH ? &library->runpath : NULL;
}

static bool read_links(const struct elf_file *elf, struct cursor table, struct span strings,
                       struct library *library, struct error *err)
{
    for (uint64_t tag; (tag = cursor_number(&table, elf->word)) != DT_NULL;) {
        struct span rest =
            span_head(span_skip(strings, (size_t)cursor_number(&table, elf->word)), PATH_MAX);
        const char *text = span_split(&rest, '\0').data;
        char **field = field_for(library, tag);
        if (table.overrun || !rest.data || (field ? *field != NULL : tag != DT_NEEDED))
            continue;
        if (field)
            *field = strdup(text);
        if (field ? !allocated(*field, err) : !vector_adopt(&library->needed, strdup(text), err))
            return false;
    }
    return true;
}

static void read_build_id(struct cursor notes, struct library *library)
{
    for (struct span id; elf_next_note(&notes, "GNU", NT_GNU_BUILD_ID, &id);)
        for (size_t i = 0; i < id.size && id.size <= BUILD_ID_MAX; i++)
            snprintf(library->build_id + 2 * i, 3, "%02x", (unsigned char)id.data[i]);
}

static void read_symbols(const struct elf_file *elf, struct cursor table, struct span strings,
                         struct library *library)
{
    for (struct elf_symbol symbol; elf_next_symbol(elf, &table, &symbol);) {
        if (symbol.section == SHN_UNDEF || ELF64_ST_BIND(symbol.info) == STB_LOCAL ||
            ELF64_ST_VISIBILITY(symbol.other) != STV_DEFAULT)
            continue;
        library->exports_load |= span_starts(span_skip(strings, symbol.name), LOAD_SYMBOL);
        library->exports_save |= span_starts(span_skip(strings, symbol.name), SAVE_SYMBOL);
    }
}

static bool read_section(const struct elf_file *elf, struct elf_part section,
                         enum library_depth depth, struct library *library, struct error *err)
{
    struct cursor cursor = elf_cursor(elf, section.bytes);
    struct span strings = elf_section(elf, section.link).bytes;
    struct span name = span_skip(elf_section(elf, elf->names).bytes, section.name);
    if (section.type == SHT_DYNAMIC)
        return read_links(elf, cursor, strings, library, err);
    if (section.type == SHT_NOTE)
        read_build_id(cursor, library);
    else if (depth == LIBRARY_MIOPEN && section.type == SHT_DYNSYM)
        read_symbols(elf, cursor, strings, library);
    /* By name, which spares reading the gigabytes of device code in other sections. */
    else if (depth == LIBRARY_MIOPEN && section.bytes.size && span_starts(name, ".rodata"))
        library->embedded |= memmem(section.bytes.data, section.bytes.size, EMBEDDED_URI,
                                    strlen(EMBEDDED_URI)) != NULL;
    return true;
}

static void unmap(const struct span *file)
{
    if (file->size)
        munmap((void *)file->data, file->size);
}

bool library_read(const char *path, enum library_depth depth, struct library *library,
                  struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(err, "%s", path);
    size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    const char *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (data == MAP_FAILED)
        return fail_errno(err, "%s", path);
    AUTO(unmap) struct span file = {data, size};
    struct elf_file elf;
    if (elf_file_open(file, &elf) != OBJECT_ELF)
        return fail_at(err, ENOEXEC, path, "not a program or a shared library");
    if (!elf_has_section_table(&elf) || elf.sections.count < 2)
        return fail_at(err, ENOEXEC, path, "it is cut off, or has no section table");
    for (uint64_t i = 1; i < elf.sections.count; i++)
        if (!read_section(&elf, elf_section(&elf, i), depth, library, err))
            return false;
    if (depth == LIBRARY_MIOPEN && !library->build_id[0])
        snprintf(library->digest, sizeof library->digest, "%016" PRIx64, digest_of(file, 0));
    return true;
}
