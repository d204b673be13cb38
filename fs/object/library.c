#include "object/library.h"

#include "base/cleanup.h"
#include "base/digest.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/* The URI by which only an embedded build opens the databases inside it, from ROCm 4.0 on. */
#define EMBEDDED_MARK "file:ignoredFilename?ptr="

/* Every signature's mangled name starts so. */
#define LOAD_SYMBOL "_ZN6miopen10LoadBinary"
#define SAVE_SYMBOL "_ZN6miopen10SaveBinary"

struct section {
    Elf *elf;
    GElf_Shdr header;
    Elf_Data *data;
};

void library_free(struct library *library)
{
    free(library->soname);
    free(library->rpath);
    free(library->runpath);
    vector_free_items(&library->needed);
    *library = (struct library){0};
}

static char **field_for(struct library *library, int64_t tag)
{
    if (tag == DT_SONAME)
        return &library->soname;
    if (tag == DT_RPATH)
        return &library->rpath;
    return tag == DT_RUNPATH ? &library->runpath : NULL;
}

static bool read_links(const struct section *section, struct library *library, struct error *err)
{
    GElf_Dyn item;
    for (int i = 0; i < INT_MAX && gelf_getdyn(section->data, i, &item) && item.d_tag != DT_NULL;
         i++) {
        char **field = field_for(library, item.d_tag);
        const char *text = field || item.d_tag == DT_NEEDED
                               ? elf_strptr(section->elf, section->header.sh_link, item.d_un.d_val)
                               : NULL;
        if (!text || strnlen(text, PATH_MAX) == PATH_MAX || (field && *field))
            continue;
        if (field)
            *field = strdup(text);
        if (field ? !allocated(*field, err) : !vector_adopt(&library->needed, strdup(text), err))
            return false;
    }
    return true;
}

static void read_build_id(const struct section *section, struct library *library)
{
    const unsigned char *bytes = section->data->d_buf;
    GElf_Nhdr note;
    size_t name, value;
    for (size_t at = 0; (at = gelf_getnote(section->data, at, &note, &name, &value)) > 0;) {
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof "GNU" ||
            memcmp(bytes + name, "GNU", sizeof "GNU") != 0 || note.n_descsz > BUILD_ID_MAX)
            continue;
        for (size_t i = 0; i < note.n_descsz; i++)
            snprintf(library->build_id + 2 * i, 3, "%02x", bytes[value + i]);
    }
}

static void read_symbols(const struct section *section, struct library *library)
{
    GElf_Sym symbol;
    for (int i = 0; i < INT_MAX && gelf_getsym(section->data, i, &symbol); i++) {
        const char *name = elf_strptr(section->elf, section->header.sh_link, symbol.st_name);
        if (!name || symbol.st_shndx == SHN_UNDEF || GELF_ST_BIND(symbol.st_info) == STB_LOCAL ||
            GELF_ST_VISIBILITY(symbol.st_other) != STV_DEFAULT)
            continue;
        library->exports_load |= strncmp(name, LOAD_SYMBOL, strlen(LOAD_SYMBOL)) == 0;
        library->exports_save |= strncmp(name, SAVE_SYMBOL, strlen(SAVE_SYMBOL)) == 0;
    }
}

/* By name, which spares reading the gigabytes of device code in other sections. */
static bool holds_constants(const struct section *section)
{
    size_t names;
    const char *name = elf_getshdrstrndx(section->elf, &names) == 0
                           ? elf_strptr(section->elf, names, section->header.sh_name)
                           : NULL;
    return name && span_starts(span_of(name), ".rodata");
}

static bool read_section(Elf *elf, Elf_Scn *place, enum library_depth depth,
                         struct library *library, struct error *err)
{
    struct section section = {.elf = elf};
    if (!gelf_getshdr(place, &section.header))
        return true;
    uint32_t type = section.header.sh_type;
    bool wanted = type == SHT_DYNAMIC || type == SHT_NOTE ||
                  (depth == LIBRARY_MIOPEN && (type == SHT_DYNSYM || holds_constants(&section)));
    section.data = wanted ? elf_getdata(place, NULL) : NULL;
    if (!section.data || !section.data->d_buf)
        return true;
    if (type == SHT_DYNAMIC)
        return read_links(&section, library, err);
    if (type == SHT_NOTE)
        read_build_id(&section, library);
    else if (type == SHT_DYNSYM)
        read_symbols(&section, library);
    else if (memmem(section.data->d_buf, section.data->d_size, EMBEDDED_MARK,
                    strlen(EMBEDDED_MARK)))
        library->embedded = true;
    return true;
}

static void end_elf(Elf *const *elf)
{
    elf_end(*elf);
}

bool library_read(const char *path, enum library_depth depth, struct library *library,
                  struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(err, "%s", path);
    elf_version(EV_CURRENT);
    AUTO(end_elf) Elf *elf = S_ISREG(status.st_mode) ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    if (!elf || elf_kind(elf) != ELF_K_ELF)
        return fail_at(err, ENOEXEC, path, "not a program or a shared library");
    if (!elf_nextscn(elf, NULL))
        return fail_at(err, ENOEXEC, path, "it is cut off, or has no section table");
    for (Elf_Scn *place = NULL; (place = elf_nextscn(elf, place));) {
        if (!read_section(elf, place, depth, library, err))
            return false;
    }
    if (depth == LIBRARY_MIOPEN && !library->build_id[0]) {
        struct span file = {0};
        file.data = elf_rawfile(elf, &file.size);
        snprintf(library->digest, sizeof library->digest, "%016" PRIx64, digest_of(file, 0));
    }
    return true;
}
