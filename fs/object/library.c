#include "object/library.h"

#include "base/cleanup.h"
#include "base/digest.h"
#include "object/elf_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* A compiler may keep only the first SIGNATURE_MIN bytes of a short string whole. */
#define SIGNATURE_MIN 16
static const char *const signatures[SIGNATURE_COUNT] = {
    [SIGNATURE_EMBEDDED] = "file:ignoredFilename?ptr=",
    [SIGNATURE_BANNER] = ", MIOpen version ",
    [SIGNATURE_TUNING] = "MIOPEN_USER_DB_P",
    [SIGNATURE_CACHE] = "MIOPEN_DISABLE_C",
    [SIGNATURE_KERN_DB] = "`kernel_blob` BLOB",
    [SIGNATURE_NETWORK] = "Filesystem type at",
    [SIGNATURE_CHECKER] = "FilesystemChecker",
};

/* Four bytes at every multiple of this lie inside any signature. */
#define STRIDE (SIGNATURE_MIN - sizeof(uint32_t) + 1)
#define FILTER_BITS 14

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

/* Reads "3.4.0.TWEAK" or "3_4_0_TWEAK" up to its NUL, unless a version is known. */
static void read_version(struct span text, char separator, struct library_version *version)
{
    struct library_version found = {0};
    struct span rest = span_head(text, sizeof found.parts[0]);
    text = span_split(&rest, '\0');
    for (size_t i = 0; i < COUNT_OF(found.parts); i++) {
        bool is_tweak = i + 1 == COUNT_OF(found.parts);
        struct span part = is_tweak ? text : span_split(&text, separator);
        if (!rest.data || !text.data || version->parts[0][0] || (!is_tweak && part.size == 0))
            return;
        memcpy(found.parts[i], part.data, part.size);
        for (const char *at = found.parts[i]; *at; at++)
            if (!isdigit((unsigned char)*at) &&
                !(is_tweak && (isalpha((unsigned char)*at) || strchr("._+-", *at))))
                return;
    }
    *version = found;
}

static size_t filter_slot(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word * 0x9e3779b1U >> (32 - FILTER_BITS);
}

/* One pass for all signatures, since the constants can be hundreds of megabytes. */
static void read_signatures(struct span constants, struct library *library)
{
    uint8_t filter[1 << FILTER_BITS] = {0};
    for (size_t signature = 0; signature < SIGNATURE_COUNT; signature++)
        for (size_t i = 0; i < STRIDE; i++)
            filter[filter_slot(signatures[signature] + i)] |= (uint8_t)(1U << signature);
    for (size_t at = 0; at + sizeof(uint32_t) <= constants.size; at += STRIDE) {
        unsigned candidates = filter[filter_slot(constants.data + at)];
        for (size_t signature = 0; candidates; signature++, candidates >>= 1) {
            if (!(candidates & 1) || library->signatures[signature])
                continue;
            size_t size = strlen(signatures[signature]);
            struct span near = span_skip(constants, at < STRIDE ? 0 : at - STRIDE);
            const char *hit =
                memmem(near.data, span_head(near, STRIDE + size).size, signatures[signature], size);
            library->signatures[signature] = hit != NULL;
            if (hit && signature == SIGNATURE_BANNER)
                read_version(span_skip(near, (size_t)(hit - near.data) + size), '.',
                             &library->version);
        }
    }
    /* Else the suffix of its tuning files tells the version. */
    for (const char *hit; !library->version.parts[0][0] &&
                          (hit = memmem(constants.data, constants.size, "HIP.", strlen("HIP.")));) {
        constants = span_skip(constants, (size_t)(hit - constants.data) + strlen("HIP."));
        read_version(constants, '_', &library->version);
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
        read_signatures(section.bytes, library);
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
