#include "preload/audit_elf.h"

#include "base/digest.h"
#include "preload/audit.h"
#include "preload/audit_system.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BUILD_ID_MAX 64

/* The compiler may call these two by itself. */
void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    void *at = dest;
    __asm__ volatile("rep movsb" : "+D"(at), "+S"(src), "+c"(n) : : "memory");
    return dest;
}

void *memset(void *s, int c, size_t n)
{
    void *at = s;
    __asm__ volatile("rep stosb" : "+D"(at), "+c"(n) : "a"(c) : "memory");
    return s;
}

static void write_hex(const unsigned char *bytes, size_t size, char *text)
{
    for (size_t i = 0; i < 2 * size; i++)
        text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    text[2 * size] = '\0';
}

void digest_text(const char *bytes, size_t size, char *text)
{
    uint64_t digest = __builtin_bswap64(digest_of((struct span){bytes, size}, 0));
    write_hex((const unsigned char *)&digest, sizeof digest, text);
}

uintptr_t elf_dynamic(const struct link_map *map, long tag)
{
    for (const Elf64_Dyn *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader adds the base to these in place, unless the section is read-only. */
static const void *table(const struct link_map *map, long tag)
{
    uintptr_t address = elf_dynamic(map, tag);
    return (const void *)(address && address < map->l_addr ? address + map->l_addr : address);
}

const char *elf_soname(const struct link_map *map)
{
    uintptr_t offset = elf_dynamic(map, DT_SONAME);
    return offset ? (const char *)table(map, DT_STRTAB) + offset : "";
}

bool elf_needs(const struct link_map *map, const char *prefix)
{
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            audit_after((const char *)table(map, DT_STRTAB) + entry->d_un.d_val, prefix))
            return true;
    return false;
}

static void *address_if_named(const struct link_map *map, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = (const Elf64_Sym *)table(map, DT_SYMTAB) + index;
    bool found = symbol->st_shndx != SHN_UNDEF &&
                 audit_equal((const char *)table(map, DT_STRTAB) + symbol->st_name, name);
    return found ? (void *)(map->l_addr + symbol->st_value) : NULL;
}

void *elf_find(const struct link_map *map, const char *name)
{
    const uint32_t *gnu = table(map, DT_GNU_HASH), *old = gnu ? NULL : table(map, DT_HASH);
    void *address = NULL;
    /* The old table starts with the counts of buckets and of symbols. */
    for (uint32_t index = 0; old && index < old[1] && !address; index++)
        address = address_if_named(map, index, name);
    if (!gnu || !gnu[0])
        return address;
    /* GNU's has the count of buckets, the first symbol, and the size of a filter before them. */
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    const uint32_t *buckets = gnu + 4 + 2 * (size_t)gnu[2], *chains = buckets + gnu[0];
    for (uint32_t index = buckets[hash % gnu[0]]; index && !address;
         index = chains[index - gnu[1]] & 1 ? 0 : index + 1)
        address = address_if_named(map, index, name);
    return address;
}

bool elf_imports_tls(const struct link_map *map)
{
    const Elf64_Rela *relocations = table(map, DT_RELA);
    size_t count = elf_dynamic(map, DT_RELASZ) / sizeof *relocations;
    for (size_t i = elf_dynamic(map, DT_RELACOUNT); relocations && i < count; i++)
        if (ELF64_R_TYPE(relocations[i].r_info) == R_X86_64_TPOFF64)
            return true;
    return false;
}

static bool read_at(long fd, void *bytes, size_t size, uint64_t offset)
{
    return system_call(SYS_pread64, fd, (long)bytes, (long)size, (long)offset, 0) == (long)size;
}

/* The next segment of this type from `index` on. */
static bool next_segment(long fd, uint32_t type, size_t *index, Elf64_Phdr *segment)
{
    Elf64_Ehdr header = {0};
    for (read_at(fd, &header, sizeof header, 0); *index < header.e_phnum;)
        if (read_at(fd, segment, sizeof *segment, header.e_phoff + (*index)++ * sizeof *segment) &&
            segment->p_type == type)
            return true;
    return false;
}

Elf64_Phdr elf_tls(const char *path)
{
    Elf64_Phdr segment = {0};
    long fd = SYSTEM(open, path, O_RDONLY | O_CLOEXEC, 0);
    bool found = next_segment(fd, PT_TLS, &(size_t){0}, &segment);
    SYSTEM(close, fd, 0, 0);
    return found ? segment : (Elf64_Phdr){0};
}

static bool read_build_id(long fd, const Elf64_Phdr *notes, char *text)
{
    struct {
        Elf64_Nhdr header;
        char name[4];
    } note = {0};
    unsigned char id[BUILD_ID_MAX] = {0};
    const uint64_t mask = notes->p_align == 8 ? 7 : 3;
    for (uint64_t at = 0;
         at < notes->p_filesz && read_at(fd, &note, sizeof note, notes->p_offset + at);) {
        size_t size = note.header.n_descsz;
        at = (at + sizeof note.header + note.header.n_namesz + mask) & ~mask;
        if (note.header.n_type == NT_GNU_BUILD_ID && audit_equal(note.name, "GNU") && size &&
            size <= sizeof id && read_at(fd, id, size, notes->p_offset + at)) {
            write_hex(id, size, text);
            return true;
        }
        at = (at + size + mask) & ~mask;
    }
    return false;
}

bool elf_is_build(long fd, const char *build)
{
    char text[2 * BUILD_ID_MAX + 1];
    Elf64_Phdr notes = {0};
    for (size_t index = 0; next_segment(fd, PT_NOTE, &index, &notes);)
        if (read_build_id(fd, &notes, text))
            return audit_equal(text, build);
    long size = SYSTEM(lseek, fd, 0, SEEK_END);
    const char *bytes = size > 0 ? map_memory((size_t)size, PROT_READ, fd) : NULL;
    if (!bytes)
        return false;
    digest_text(bytes, (size_t)size, text);
    SYSTEM(munmap, bytes, size, 0);
    return audit_equal(text, build);
}
