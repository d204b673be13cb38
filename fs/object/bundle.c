#include "object/bundle.h"

#include "base/bounds.h"
#include "base/codec.h"
#include "object/magic.h"

#include <inttypes.h>

#define PLAIN_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_MAGIC "CCOB"
#define NEWEST_VERSION 3

enum method {
    METHOD_ZLIB,
    METHOD_ZSTD
};

static bool fail_cut(struct error *err)
{
    return fail_because(err, CAUSE_TRUNCATED, EIO, "the offload bundle is cut off");
}

static bool decompress(struct span bytes, struct buffer *out, struct error *err)
{
    struct cursor cursor = cursor_at(bytes, strlen(COMPRESSED_MAGIC));
    uint64_t version = cursor_number(&cursor, 2);
    uint64_t method = cursor_number(&cursor, 2);
    if (version > NEWEST_VERSION || method > METHOD_ZSTD)
        return fail(err, ENOEXEC,
                    "the compressed offload bundle has an unknown format (version %" PRIu64
                    ", method %" PRIu64 ")",
                    version, method);
    /* Version 2 added the size of the whole file, and version 3 widened both sizes. */
    size_t width = version < 3 ? 4 : 8;
    uint64_t total = version < 2 ? bytes.size : cursor_number(&cursor, width);
    uint64_t size = cursor_number(&cursor, width);
    cursor_skip(&cursor, 8); /* a hash, which clang does not check either */
    struct span stream = cursor_take(&cursor, total - (bytes.size - cursor.rest.size));
    if (cursor.overrun || version == 0)
        return fail_cut(err);
    if (size > OBJECT_MAX)
        return fail(err, EFBIG,
                    "the offload bundle unpacks to %" PRIu64 " bytes, past the limit of %zu MiB",
                    size, OBJECT_MAX / MIB);
    if (codec_decode(method == METHOD_ZLIB ? CODEC_ZLIB : CODEC_ZSTD, stream, (size_t)size, out,
                     err))
        return true;
    error_prefix(err, "compressed offload bundle");
    return false;
}

static bool read_entry(struct span bytes, struct cursor *table, struct bundle_entry *entry)
{
    uint64_t offset = cursor_number(table, 8);
    uint64_t size = cursor_number(table, 8);
    entry->id = cursor_take(table, cursor_number(table, 8));
    return cursor_slice(bytes, offset, size, &entry->bytes) && !magic_is_blank(entry->id);
}

static bool check_entries(const struct bundle *bundle, struct error *err)
{
    struct cursor table = bundle->table;
    size_t room = bundle->bytes.size;
    if (bundle->entries_left == 0)
        return fail_cut(err);
    for (uint64_t i = 0; i < bundle->entries_left; i++) {
        struct bundle_entry entry;
        if (!read_entry(bundle->bytes, &table, &entry))
            return fail_cut(err);
        /* Entries that share their bytes would make checking all of them quadratic. */
        if (entry.bytes.size > room)
            return fail_because(err, CAUSE_DAMAGED, EIO, "the offload bundle's entries overlap");
        room -= entry.bytes.size;
    }
    return true;
}

bool bundle_begins(struct span bytes)
{
    return magic_begins(bytes, PLAIN_MAGIC) || magic_begins(bytes, COMPRESSED_MAGIC);
}

bool bundle_open(struct bundle *bundle, struct span bytes, struct error *err)
{
    if (magic_begins(bytes, COMPRESSED_MAGIC)) {
        if (!decompress(bytes, &bundle->decoded, err))
            return false;
        bytes = buffer_span(&bundle->decoded);
    }
    if (!magic_begins(bytes, PLAIN_MAGIC))
        return fail(err, ENOEXEC, "not an offload bundle");
    bundle->bytes = bytes;
    bundle->table = cursor_at(bytes, strlen(PLAIN_MAGIC));
    bundle->entries_left = cursor_number(&bundle->table, 8);
    return check_entries(bundle, err);
}

void bundle_close(struct bundle *bundle)
{
    buffer_free(&bundle->decoded);
}

bool bundle_next(struct bundle *bundle, struct bundle_entry *entry)
{
    static const char triple[] = "-amdgcn-";
    while (bundle->entries_left) {
        bundle->entries_left--;
        if (read_entry(bundle->bytes, &bundle->table, entry) && entry->bytes.size &&
            memmem(entry->id.data, entry->id.size, triple, strlen(triple)))
            return true;
    }
    return false;
}
