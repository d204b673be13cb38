/*
 * Reads the .hip_fatbin section of a library or a program, which is a row of offload bundles; such
 * a row as a file of its own; and a loose code object. Listing reads only each bundle's table.
 */
#include "store/formats/fatbin.h"

#include "base/bounds.h"
#include "base/path.h"
#include "object/bundle.h"
#include "object/elf_file.h"
#include "object/metadata.h"
#include "store/formats/members.h"

#include <inttypes.h>
#include <stdio.h>

/* Bundles start at multiples of this, with zeros between them. */
#define BUNDLE_ALIGNMENT 4096
#define TABLE_MAX ((size_t)64 << 10)
#define PLAIN_SIZE_MAX (UINT64_C(16) << 30)
#define SECTION_TABLE_MAX (16 * MIB)

struct sections {
    struct elf_part fatbin; /* zeroed if it has none */
    bool names_kpack;
};

static bool find_sections(int fd, struct elf_file elf, struct sections *found, struct error *err)
{
    AUTO_BUFFER struct buffer table = {0}, names = {0};
    *found = (struct sections){0};
    size_t size = (size_t)(elf.sections.count * elf.sections.entry_size);
    if (!size || size > SECTION_TABLE_MAX)
        return true;
    if (elf.sections.offset <= INT64_MAX / 2 &&
        !members_read_at(fd, elf.sections.offset, size, &table, err))
        return false;
    elf.bytes = buffer_span(&table);
    elf.sections.offset = 0;
    if (!elf_has_section_table(&elf))
        return fail_because(err, CAUSE_TRUNCATED, EINVAL,
                            "an ELF file that is cut off" REMEDY "copy or install it again");
    struct elf_part strings = elf_section(&elf, elf.names);
    if (strings.size <= SECTION_TABLE_MAX && strings.offset <= INT64_MAX / 2 &&
        !members_read_at(fd, strings.offset, (size_t)strings.size, &names, err))
        return false;
    for (uint64_t i = 1; i < elf.sections.count; i++) {
        struct elf_part section = elf_section(&elf, i);
        struct span name = span_head(span_skip(buffer_span(&names), (size_t)section.name), 32);
        name = elf_string(name, 0);
        if (span_is(name, ".hip_fatbin") && section.type != SHT_NOBITS && section.size) {
            found->fatbin = section;
            found->fatbin.bytes = (struct span){0};
        }
        found->names_kpack |= span_is(name, ".rocm_kpack_ref");
    }
    return true;
}

/* A row of bundles that is being listed. */
struct row_reader {
    struct store *store;
    int fd;
    uint64_t start, end;
    struct span library, name;
    bool numbered; /* also the first bundle */
    size_t index;
    struct buffer head;
};

static bool fail_bundle(const char *fault, struct error *err)
{
    return fail_because(err, CAUSE_DAMAGED, EIO, "%s", fault);
}

/* Checks that the table in `head` is whole, and gives the size of its plain bundle. */
static bool measure_table(struct span head, uint64_t *extent, struct error *err)
{
    struct cursor table;
    uint64_t count, sum = 0;
    if (!bundle_read_table(head, &table, &count, err))
        return false;
    *extent = 0;
    for (struct bundle_slot slot; count; count--) {
        if (!bundle_read_slot(&table, &slot))
            return fail_because(err, CAUSE_TRUNCATED, EIO, "its table is cut off or too long");
        if (slot.offset > PLAIN_SIZE_MAX || slot.size > PLAIN_SIZE_MAX)
            return fail_bundle("its table is damaged", err);
        sum += slot.size;
        *extent = slot.offset + slot.size > *extent ? slot.offset + slot.size : *extent;
    }
    uint64_t table_size = head.size - table.rest.size;
    *extent = *extent > table_size ? *extent : table_size;
    return (!table.overrun && sum <= *extent) || fail_bundle("its entries overlap", err);
}

static bool read_table(struct row_reader *row, struct member_place place, uint64_t *extent,
                       struct error *err)
{
    for (place.size = BUNDLE_ALIGNMENT;; place.size = TABLE_MAX) {
        if (!(place.in_stream
                  ? members_decode_at(row->fd, &place, &row->head, err)
                  : members_read_at(row->fd, place.offset, (size_t)place.size, &row->head, err)))
            return false;
        bool whole = measure_table(buffer_span(&row->head), extent, err);
        if (whole || err->cause != CAUSE_TRUNCATED || place.size == TABLE_MAX)
            return whole;
    }
}

static bool add_entries(struct row_reader *row, struct member_place bundle, struct error *err)
{
    struct cursor table;
    uint64_t count;
    char name[NAME_MAX + 32];
    snprintf(name, sizeof name, row->numbered || row->index ? "%.*s.%zu" : "%.*s",
             (int)row->name.size, row->name.data, row->index);
    bool added = bundle_read_table(buffer_span(&row->head), &table, &count, err);
    for (struct bundle_slot slot; added && count-- && bundle_read_slot(&table, &slot);) {
        const char *dash = span_find(slot.id, "-gfx");
        if (!slot.size || !dash || !bundle_is_for_gpu(slot.id))
            continue;
        struct member_place place = bundle;
        *(place.in_stream ? &place.skip : &place.offset) += slot.offset;
        place.size = place.object_size = slot.size;
        added =
            members_add(row->store, row->library, span_of(name),
                        span_skip(slot.id, (size_t)(dash + 1 - slot.id.data)), true, place, err);
    }
    return added;
}

/* Version 1 of a compressed bundle does not tell its size, so only decoding finds its end. */
static bool find_stream_end(const struct row_reader *row, struct member_place stream,
                            uint64_t plain_size, uint64_t *end, struct error *err)
{
    AUTO_BUFFER struct buffer rest = {0};
    stream.skip = plain_size;
    stream.size = 1;
    if (!members_decode_at(row->fd, &stream, &rest, err))
        return false;
    *end = (uint64_t)lseek(row->fd, 0, SEEK_CUR);
    return !rest.size || fail_bundle("it is longer than it declares", err);
}

/* Moves `*at` past the bundle, as far as its end is known. */
static bool read_bundle(struct row_reader *row, uint64_t *at, struct error *err)
{
    struct bundle_wrapper wrapper;
    uint64_t start = (*at)++, extent;
    if (!members_read_at(row->fd, start, 64, &row->head, err) ||
        !bundle_read_wrapper(buffer_span(&row->head), &wrapper, err))
        return false;
    struct member_place place = {start + wrapper.header_size, .codec = wrapper.codec,
                                 .in_stream = wrapper.codec != CODEC_RAW};
    if (wrapper.total_size > row->end - start)
        return fail_bundle("it is cut off", err);
    *at = wrapper.total_size ? start + wrapper.total_size : *at;
    if (!read_table(row, place, &extent, err))
        return false;
    if (extent > (place.in_stream ? wrapper.plain_size : row->end - start))
        return fail_bundle("it is cut off", err);
    if (!place.in_stream)
        *at = start + extent;
    return add_entries(row, place, err) &&
           (!place.in_stream || wrapper.total_size ||
            find_stream_end(row, place, wrapper.plain_size, at, err));
}

/* Moves `*at` to the next byte that is not zero, or after damage to the next aligned magic. */
static bool find_bundle(struct row_reader *row, uint64_t *at, bool after_damage, struct error *err)
{
    for (size_t room; *at < row->end; *at += room) {
        room = BUNDLE_ALIGNMENT - (*at - row->start) % BUNDLE_ALIGNMENT;
        if (!members_read_at(row->fd, *at, after_damage ? 64 : room, &row->head, err))
            return false;
        struct span bytes = buffer_span(&row->head);
        if (after_damage && room == BUNDLE_ALIGNMENT && object_is_bundle(bytes))
            return true;
        for (size_t i = 0; !after_damage && i < bytes.size; i++) {
            if (bytes.data[i]) {
                *at += i;
                return true;
            }
        }
    }
    return true;
}

static bool read_row(struct row_reader *row, struct error *err)
{
    bool damaged = false;
    for (uint64_t at = row->start; find_bundle(row, &at, damaged, err); row->index++) {
        if (at >= row->end)
            return members_finish(row->store, err);
        damaged = !read_bundle(row, &at, err);
        if (damaged)
            error_prefix(err, "offload bundle %zu", row->index);
        if (damaged && !members_note_damage(row->store, err))
            return false;
    }
    return false;
}

static struct span without_extension(const char *path)
{
    struct span name = span_of(path_base(path));
    const char *dot = strrchr(name.data, '.');
    bool has_one = dot && dot > name.data &&
                   (path_has_extension(path, ".co") || path_has_extension(path, ".hsaco"));
    return has_one ? span_head(name, (size_t)(dot - name.data)) : name;
}

/* Tensile's files lie in "rocblas/library", and have the same names as those of "hipblaslt". */
static struct span library_of_loose(const char *path)
{
    const char *last = NULL;
    for (const char *at = path; (at = strstr(at + 1, "/library/"));)
        last = at;
    return last ? members_library_of((struct span){path, (size_t)(last - path)})
                : without_extension(path);
}

static bool add_loose(struct store *store, int fd, struct span head, struct error *err)
{
    uint64_t size = (uint64_t)store->opened.size;
    AUTO_METADATA struct metadata metadata = {0};
    AUTO_BUFFER struct buffer whole = {0};
    /* Only the metadata names a processor that is newer than our table. */
    if (!metadata_read_header(head, &metadata) && size <= OBJECT_MAX &&
        !(members_read_at(fd, 0, (size_t)size, &whole, err) &&
          metadata_read(buffer_span(&whole), "", &metadata, err)))
        return false;
    if (!metadata.target[0])
        return fail(err, EINVAL, "a code object that does not tell which GPU it is for");
    return members_add(store, library_of_loose(store->path), without_extension(store->path),
                       span_of(metadata.target), false,
                       (struct member_place){.size = size, .object_size = size}, err);
}

static bool fail_no_code(bool names_kpack, struct error *err)
{
    if (names_kpack)
        return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                            "its device code was moved into .kpack archives" REMEDY
                            "give those, or libs=DIR for the whole installation");
    return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                        "not an SQLite database, but an ELF file with no code for an AMD GPU" REMEDY
                        "give a kernel store, or a library that has a .hip_fatbin section");
}

static bool fatbin_open(struct store *store, struct span head, struct error *err)
{
    AUTO_CLOSE int fd = members_open_file(store, err);
    if (fd < 0)
        return false;
    uint64_t size = (uint64_t)store->opened.size;
    struct row_reader row = {
        store, fd, 0, size, library_of_loose(store->path), .name = without_extension(store->path)};
    struct elf_file elf;
    struct sections sections = {0};
    if (!object_is_bundle(head)) {
        if (elf_file_open(head, &elf) != OBJECT_ELF)
            return fail_because(err, CAUSE_NOT_SQLITE, EINVAL, "an ELF file with a damaged header");
        if (elf.machine == EM_AMDGPU)
            return add_loose(store, fd, head, err);
        if (!find_sections(fd, elf, &sections, err))
            return false;
        if (!sections.fatbin.size || sections.fatbin.offset >= size)
            return fail_no_code(sections.names_kpack, err);
        row.start = sections.fatbin.offset;
        row.end = sections.fatbin.size < size - row.start ? row.start + sections.fatbin.size : size;
        row.library = row.name = members_library_of(span_of(store->path));
        row.numbered = true;
    }
    bool listed = read_row(&row, err);
    buffer_free(&row.head);
    const struct members *members = store->state;
    return listed && (members->list.count || fail_no_code(sections.names_kpack, err));
}

bool fatbin_is_in(int fd, struct span head)
{
    struct elf_file elf;
    struct sections sections;
    struct error err;
    if (elf_file_open(head, &elf) != OBJECT_ELF)
        return object_is_bundle(head);
    return elf.machine == EM_AMDGPU || !find_sections(fd, elf, &sections, &err) ||
           (sections.fatbin.size && !sections.names_kpack);
}

static bool fatbin_probe(struct span head)
{
    return span_starts(head, ELFMAG) || object_is_bundle(head);
}

const struct format fatbin_format = {
    .traits = {"a file of device code", .names_directories = true},
    .probe = fatbin_probe,
    .open = fatbin_open,
    MEMBERS_OPERATIONS,
};
