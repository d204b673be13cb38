/* Finds the notes and symbols of a code object. metadata_note.c reads what the notes hold. */
#include "object/metadata.h"

#include "object/elf_file.h"
#include "object/metadata_note.h"

#include <gelf.h>
#include <pthread.h>
#include <stdio.h>

/* From AMD's ABI. */
#define OSABI_HSA 64
#define NOTE_OWNER "AMDGPU"
#define NOTE_METADATA 32
#define SYMBOL_V2_KERNEL 10

struct reading {
    Elf *elf;
    struct metadata *metadata;
    size_t budget; /* sections and names may overlap, but together cannot pass the file's size */
    bool has_note;
};

static void reading_end(struct reading *reading)
{
    elf_end(reading->elf);
}

static bool fail_elf(struct error *err)
{
    return fail_because(err, CAUSE_DAMAGED, EIO, "the code object's ELF tables are damaged");
}

static bool spend(struct reading *reading, uint64_t size, struct error *err)
{
    if (size > reading->budget)
        return fail_elf(err);
    reading->budget -= (size_t)size;
    return true;
}

/* From version 4 on, a feature has two bits: unsupported, any, off, on. Before, it had one. */
static void read_header(const GElf_Ehdr *header, struct gpu_name gpu, struct metadata *metadata)
{
    static const char *const sramecc[] = {"", "", ":sramecc-", ":sramecc+"};
    static const char *const xnack[] = {"", "", ":xnack-", ":xnack+"};
    if (header->e_ident[EI_OSABI] == OSABI_HSA)
        metadata->version = header->e_ident[EI_ABIVERSION] + 2U;
    unsigned features = header->e_flags >> 8;
    bool wide = metadata->version >= 4;
    if (gpu.text[0])
        snprintf(metadata->target, sizeof metadata->target, "%s%s%s", gpu.text,
                 sramecc[wide ? features >> 2 & 3 : (features >> 1 & 1) * 3],
                 xnack[wide ? features & 3 : (features & 1) * 3]);
}

/* A linker keeps one note for each object that it was given. */
static bool read_notes(struct reading *reading, Elf_Data *data, struct error *err)
{
    if (!data)
        return fail_elf(err);
    GElf_Nhdr note;
    for (size_t at = 0, name, text; (at = gelf_getnote(data, at, &note, &name, &text));) {
        const char *bytes = data->d_buf;
        struct span owner = {bytes + name, note.n_namesz};
        if (note.n_type != NOTE_METADATA ||
            !span_equal(owner, (struct span){NOTE_OWNER, sizeof NOTE_OWNER}))
            continue;
        reading->has_note = true;
        if (!metadata_note_read((struct span){bytes + text, note.n_descsz}, reading->metadata, err))
            return false;
    }
    return true;
}

static bool read_note_sections(struct reading *reading, struct error *err)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(reading->elf, section));) {
        if (!gelf_getshdr(section, &header))
            return fail_elf(err);
        if (header.sh_type == SHT_NOTE && !(spend(reading, header.sh_size, err) &&
                                            read_notes(reading, elf_getdata(section, NULL), err)))
            return false;
    }
    return true;
}

/* For an object that was stripped of its section table. */
static bool read_note_segment(struct reading *reading, struct error *err)
{
    GElf_Phdr header;
    for (int i = 0; i < PN_XNUM && gelf_getphdr(reading->elf, i, &header); i++) {
        if (header.p_type == PT_NOTE && header.p_filesz)
            return read_notes(reading,
                              elf_getdata_rawchunk(reading->elf, (int64_t)header.p_offset,
                                                   header.p_filesz, ELF_T_NHDR),
                              err);
    }
    return true;
}

static Elf_Scn *find_section(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
    Elf_Scn *section = elf_nextscn(elf, NULL);
    while (section && !(gelf_getshdr(section, header) && header->sh_type == type))
        section = elf_nextscn(elf, section);
    return section;
}

static bool read_symbols(struct reading *reading, struct error *err)
{
    GElf_Shdr header;
    Elf_Scn *section = find_section(reading->elf, SHT_DYNSYM, &header);
    section = section ? section : find_section(reading->elf, SHT_SYMTAB, &header);
    if (!section)
        return true;
    Elf_Data *symbols = elf_getdata(section, NULL);
    Elf_Data *names = elf_getdata(elf_getscn(reading->elf, header.sh_link), NULL);
    if (!symbols || !names || !names->d_buf)
        return fail_elf(err);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if (type != SYMBOL_V2_KERNEL && type != STT_OBJECT)
            continue;
        struct span rest = span_skip((struct span){names->d_buf, names->d_size}, symbol.st_name);
        struct span name = span_split(&rest, '\0');
        if (!spend(reading, name.size, err))
            return false;
        if ((type == SYMBOL_V2_KERNEL || span_ends(name, DESCRIPTOR_SUFFIX)) &&
            !metadata_add(reading->metadata, name, NULL, err))
            return false;
    }
    return true;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static bool read_elf(struct span bytes, struct metadata *metadata, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    enum object_shape shape = elf_file_shape(bytes);
    if (shape == OBJECT_FOREIGN)
        return fail(err, ENOEXEC, "not a code object for an AMD GPU");
    if (shape == OBJECT_CUT)
        return fail_because(err, CAUSE_TRUNCATED, EIO, "the code object is %s",
                            bytes.size ? "cut off" : "empty");
    pthread_once(&once, start_libelf);
    /* libelf takes no const, but only reads. */
    AUTO(reading_end)
    struct reading reading = {elf_memory((char *)bytes.data, bytes.size), metadata, bytes.size,
                              false};
    GElf_Ehdr header;
    if (!gelf_getehdr(reading.elf, &header))
        return fail_elf(err);
    read_header(&header, elf_file_gpu(bytes), metadata);
    return read_note_sections(&reading, err) &&
           (reading.has_note || read_note_segment(&reading, err)) &&
           (reading.has_note || read_symbols(&reading, err));
}

bool metadata_read(struct span object, const char *arch, struct metadata *metadata,
                   struct error *err)
{
    metadata->bundled = object_is_bundle(object);
    if (!metadata->bundled)
        return read_elf(object, metadata, err);
    AUTO_BUFFER struct buffer elf = {0};
    return object_unwrap(object, arch, &elf, err) && read_elf(buffer_span(&elf), metadata, err);
}

void metadata_free(struct metadata *metadata)
{
    vector_free_items(&metadata->entry_points);
}

int64_t metadata_most(const struct metadata *metadata, enum resource resource)
{
    int64_t most = RESOURCE_UNKNOWN;
    for (size_t i = 0; i < metadata->entry_points.count; i++) {
        const struct entry_point *point = metadata->entry_points.items[i];
        most = point->resources[resource] > most ? point->resources[resource] : most;
    }
    return most;
}
