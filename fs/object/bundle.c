#include "object/bundle.h"

#include "base/bounds.h"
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

bool bundle_read_wrapper(struct span head, struct bundle_wrapper *wrapper, struct error *err)
{
    *wrapper = (struct bundle_wrapper){.codec = CODEC_RAW};
    if (!magic_begins(head, COMPRESSED_MAGIC))
        return true;
    struct cursor cursor = cursor_at(head, strlen(COMPRESSED_MAGIC));
    uint64_t version = cursor_number(&cursor, 2);
    uint64_t method = cursor_number(&cursor, 2);
    if (version > NEWEST_VERSION || method > METHOD_ZSTD)
        return fail_because(err, CAUSE_NEWER_FORMAT, ENOEXEC,
                            "the compressed offload bundle has an unknown format (version %" PRIu64
                            ", method %" PRIu64 ")",
                            version, method);
    /* Version 2 added the size of the whole file, and version 3 widened both sizes. */
    size_t width = version < 3 ? 4 : 8;
    wrapper->codec = method == METHOD_ZLIB ? CODEC_ZLIB : CODEC_ZSTD;
    wrapper->total_size = version < 2 ? 0 : cursor_number(&cursor, width);
    wrapper->plain_size = cursor_number(&cursor, width);
    cursor_skip(&cursor, 8); /* a hash, which clang does not check either */
    wrapper->header_size = head.size - cursor.rest.size;
    return (!cursor.overrun &&
            (version == 1 || (version > 1 && wrapper->total_size >= wrapper->header_size))) ||
           fail_cut(err);
}

static bool decompress(struct span bytes, const struct bundle_wrapper *wrapper, struct buffer *out,
                       struct error *err)
{
    struct span stream;
    uint64_t total = wrapper->total_size ? wrapper->total_size : bytes.size;
    if (!cursor_slice(bytes, wrapper->header_size, total - wrapper->header_size, &stream))
        return fail_cut(err);
    if (wrapper->plain_size > OBJECT_MAX)
        return fail(err, EFBIG,
                    "the offload bundle unpacks to %" PRIu64 " bytes, past the limit of %zu MiB",
                    wrapper->plain_size, OBJECT_MAX / MIB);
    if (codec_decode(wrapper->codec, stream, (size_t)wrapper->plain_size, out, err))
        return true;
    error_prefix(err, "compressed offload bundle");
    return false;
}

bool bundle_read_table(struct span head, struct cursor *table, uint64_t *count, struct error *err)
{
    *table = cursor_at(head, strlen(PLAIN_MAGIC));
    *count = cursor_number(table, 8);
    return magic_begins(head, PLAIN_MAGIC) || fail(err, ENOEXEC, "not an offload bundle");
}

bool bundle_read_slot(struct cursor *table, struct bundle_slot *slot)
{
    slot->offset = cursor_number(table, 8);
    slot->size = cursor_number(table, 8);
    slot->id = cursor_take(table, cursor_number(table, 8));
    return !magic_is_blank(slot->id);
}

bool bundle_is_for_gpu(struct span id)
{
    return span_find(id, "-amdgcn-") != NULL;
}

static bool read_entry(struct span bytes, struct cursor *table, struct bundle_entry *entry)
{
    struct bundle_slot slot;
    bool listed = bundle_read_slot(table, &slot);
    entry->id = slot.id;
    return cursor_slice(bytes, slot.offset, slot.size, &entry->bytes) && listed;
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
    struct bundle_wrapper wrapper;
    if (!bundle_read_wrapper(bytes, &wrapper, err) ||
        (wrapper.codec != CODEC_RAW && !decompress(bytes, &wrapper, &bundle->decoded, err)))
        return false;
    bundle->bytes = wrapper.codec == CODEC_RAW ? bytes : buffer_span(&bundle->decoded);
    return bundle_read_table(bundle->bytes, &bundle->table, &bundle->entries_left, err) &&
           check_entries(bundle, err);
}

void bundle_close(struct bundle *bundle)
{
    buffer_free(&bundle->decoded);
}

bool bundle_next(struct bundle *bundle, struct bundle_entry *entry)
{
    while (bundle->entries_left) {
        bundle->entries_left--;
        if (read_entry(bundle->bytes, &bundle->table, entry) && entry->bytes.size &&
            bundle_is_for_gpu(entry->id))
            return true;
    }
    return false;
}
