/*
 * Reads a .kpack archive, into which AMD's wheels move the device code of their libraries: a
 * header, the code objects, and a MessagePack table of contents by binary and by target.
 */
#include "base/bounds.h"
#include "object/message.h"
#include "store/formats/members.h"

#include <inttypes.h>
#include <stdio.h>
#include <zstd.h>

#define MAGIC "KPAK"
#define VERSION 1
#define CONTENTS_MAX (64 * MIB)
#define FRAME_HEADER_MAX 18

struct extent {
    uint64_t offset, size;
};

struct kpack {
    struct store *store;
    int fd;
    uint64_t data_end;
    struct message_reader toc, blobs; /* each at its value */
    struct span scheme;
    uint64_t frames_offset;
    struct buffer extents; /* a `struct extent` for each ordinal */
    bool is_zstd;
};

static bool fail_contents(const struct message_reader *reader, struct error *err)
{
    return reader->out_of_memory
               ? fail_memory(err)
               : fail_because(err, CAUSE_DAMAGED, EINVAL,
                              "a .kpack archive whose table of contents is cut off or damaged");
}

static bool check_version(uint64_t version, struct error *err)
{
    return version == VERSION ||
           fail_because(err, CAUSE_NEWER_FORMAT, EINVAL,
                        "a .kpack archive of version %" PRIu64
                        ", and kdbfs reads only version %d" REMEDY "upgrade kdbfs",
                        version, VERSION);
}

static bool read_top(struct kpack *kpack, struct span contents, struct error *err)
{
    struct message_reader reader = message_open(contents);
    uint64_t version = VERSION;
    kpack->scheme = span_of("none");
    for (struct token map = message_enter(&reader, TOKEN_MAP); message_has_more(&reader, &map);) {
        struct span key = message_value(&reader).text;
        if (span_is(key, "toc") || span_is(key, "blobs"))
            *(span_is(key, "toc") ? &kpack->toc : &kpack->blobs) = reader;
        struct token value = message_value(&reader);
        if (span_is(key, "format_version"))
            version = value.number;
        else if (span_is(key, "compression_scheme") && value.text.data)
            kpack->scheme = value.text;
        else if (span_is(key, "zstd_offset"))
            kpack->frames_offset = value.number;
    }
    if (reader.cursor.overrun)
        return fail_contents(&reader, err);
    kpack->is_zstd = span_is(kpack->scheme, "zstd-per-kernel");
    return check_version(version, err) &&
           (kpack->is_zstd || span_is(kpack->scheme, "none") ||
            fail_because(err, CAUSE_NEWER_FORMAT, EINVAL,
                         "a .kpack archive with the unknown compression scheme '%.*s'" REMEDY
                         "upgrade kdbfs",
                         SPAN_BRIEF(kpack->scheme)));
}

static bool lies_in_data(const struct kpack *kpack, struct extent extent)
{
    return extent.offset <= kpack->data_end && extent.size <= kpack->data_end - extent.offset;
}

static bool has_room(const struct kpack *kpack)
{
    return kpack->extents.size < MEMBERS_MAX * sizeof(struct extent) && !kpack->extents.failed;
}

static void add_extent(struct kpack *kpack, struct extent extent)
{
    buffer_add(&kpack->extents, (struct span){(const char *)&extent, sizeof extent});
}

static void list_blobs(struct kpack *kpack)
{
    struct message_reader *reader = &kpack->blobs;
    struct token array = message_enter(reader, TOKEN_ARRAY);
    while (has_room(kpack) && message_has_more(reader, &array)) {
        struct extent extent = {0};
        for (struct token map = message_enter(reader, TOKEN_MAP); message_has_more(reader, &map);) {
            struct span key = message_value(reader).text;
            uint64_t value = message_value(reader).number;
            extent.offset = span_is(key, "offset") ? value : extent.offset;
            extent.size = span_is(key, "size") ? value : extent.size;
        }
        add_extent(kpack, extent);
    }
}

/* A count, and then each frame after its length. A wrong length hides the frames after it. */
static bool list_frames(struct kpack *kpack, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct extent frame = {kpack->frames_offset, 4};
    while (has_room(kpack) && lies_in_data(kpack, frame)) {
        frame.offset += frame.size;
        if (!members_read_at(kpack->fd, frame.offset, 4, &bytes, err))
            return false;
        struct cursor cursor = cursor_at(buffer_span(&bytes), 0);
        frame = (struct extent){frame.offset + 4, cursor_number(&cursor, 4)};
        add_extent(kpack, frame);
    }
    return true;
}

/* The table need not state an object's size, but then its frame does. */
static bool measure_frame(const struct kpack *kpack, struct member_place *place, struct error *err)
{
    AUTO_BUFFER struct buffer header = {0};
    if (!members_read_at(kpack->fd, place->offset, FRAME_HEADER_MAX, &header, err))
        return false;
    place->object_size = ZSTD_getFrameContentSize(header.data, header.size);
    return true;
}

/* "lib/librocblas.so.5#3" is the fourth bundle of that library, and is named as it would be there.
 */
static bool add_object(struct kpack *kpack, struct span binary, struct span target,
                       struct error *err)
{
    struct message_reader *reader = &kpack->toc;
    uint64_t ordinal = UINT64_MAX, size = 0;
    for (struct token map = message_enter(reader, TOKEN_MAP); message_has_more(reader, &map);) {
        struct span key = message_value(reader).text;
        struct token value = message_value(reader);
        ordinal = span_is(key, "ordinal") && value.kind == TOKEN_NUMBER ? value.number : ordinal;
        size = span_is(key, "original_size") ? value.number : size;
    }
    struct extent extent = {UINT64_MAX, 0};
    if (ordinal < kpack->extents.size / sizeof extent)
        memcpy(&extent, kpack->extents.data + ordinal * sizeof extent, sizeof extent);
    if (!binary.size || !target.size || !lies_in_data(kpack, extent))
        return fail_because(err, CAUSE_DAMAGED, EIO, "the code of %.*s for %.*s is not in it",
                            SPAN_BRIEF(binary), SPAN_BRIEF(target)) ||
               members_note_damage(kpack->store, err);
    struct member_place place = {extent.offset, extent.size,
                                 kpack->is_zstd ? CODEC_ZSTD : CODEC_RAW,
                                 .object_size = kpack->is_zstd ? size : extent.size};
    binary = span_head(binary, PATH_MAX);
    const char *mark = memrchr(binary.data, '#', binary.size);
    struct span index = span_skip(binary, mark ? (size_t)(mark + 1 - binary.data) : binary.size);
    struct span library = members_library_of(span_head(binary, binary.size - index.size - !!mark));
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%.*s%s%.*s", SPAN_BRIEF(library), mark ? "." : "",
             SPAN_BRIEF(span_head(index, 20)));
    return (place.object_size || !kpack->is_zstd || measure_frame(kpack, &place, err)) &&
           members_add(kpack->store, library, span_of(name), target, true, place, err);
}

static struct span read_key(struct message_reader *reader)
{
    struct span text = message_value(reader).text;
    return text.data ? text : span_of("");
}

static bool list_objects(struct kpack *kpack, struct error *err)
{
    struct message_reader *reader = &kpack->toc;
    for (struct token toc = message_enter(reader, TOKEN_MAP); message_has_more(reader, &toc);) {
        struct span binary = read_key(reader);
        for (struct token map = message_enter(reader, TOKEN_MAP); message_has_more(reader, &map);)
            if (!add_object(kpack, binary, read_key(reader), err))
                return false;
    }
    return !reader->cursor.overrun || fail_contents(reader, err);
}

static void kpack_free(struct kpack *kpack)
{
    cleanup_close(&kpack->fd);
    buffer_free(&kpack->extents);
}

static bool kpack_open(struct store *store, struct span head, struct error *err)
{
    struct cursor header = cursor_at(head, strlen(MAGIC));
    uint64_t version = cursor_number(&header, 4), size = (uint64_t)store->opened.size;
    AUTO(kpack_free) struct kpack kpack = {store, -1, .data_end = cursor_number(&header, 8)};
    if (!header.overrun && !check_version(version, err))
        return false;
    if (header.overrun || kpack.data_end >= size)
        return fail_because(err, CAUSE_TRUNCATED, EINVAL,
                            "a .kpack archive that is cut off" REMEDY "copy or install it again");
    if (size - kpack.data_end > CONTENTS_MAX)
        return fail(err, EFBIG, "its table of contents is past the limit of %zu MiB",
                    CONTENTS_MAX / MIB);
    AUTO_BUFFER struct buffer contents = {0};
    kpack.fd = members_open_file(store, err);
    if (kpack.fd < 0 ||
        !members_read_at(kpack.fd, kpack.data_end, (size_t)(size - kpack.data_end), &contents,
                         err) ||
        !read_top(&kpack, buffer_span(&contents), err) ||
        (kpack.is_zstd && !list_frames(&kpack, err)))
        return false;
    if (!kpack.is_zstd)
        list_blobs(&kpack);
    return buffer_ok(&kpack.extents, err) && list_objects(&kpack, err) &&
           members_finish(store, err);
}

static bool kpack_probe(struct span head)
{
    return span_starts(head, MAGIC);
}

const struct format kpack_format = {
    .traits = {"a .kpack archive", .names_directories = true},
    .probe = kpack_probe,
    .open = kpack_open,
    MEMBERS_OPERATIONS,
};
