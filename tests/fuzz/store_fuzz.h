/* What the targets share whose input is a whole store. */
#pragma once

#include "fuzz.h"

#include "base/bounds.h"
#include "store/store.h"

static inline bool read_row(void *store, const struct store_key *key,
                            const struct object_info *info, struct error *err)
{
    (void)info;
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    REQUIRE(key->name.size <= KEY_MAX && key->args.size <= KEY_MAX);
    if (store_fetch(store, key, &blob, err) && blob.info.size <= MIB &&
        store_decode(store, &blob, &object, err)) {
        REQUIRE(object.size == blob.info.size);
        REQUIRE(!blob.info.hashed || md5_equal(md5_of(buffer_span(&object)), blob.info.md5));
    }
    return true;
}

static inline void read_all(struct store *store, struct error *err)
{
    REQUIRE((store && store_scan(store, read_row, store, err)) || error_has_reason(err));
    store_close(store);
}

/* It is listed and read as a store, and then as one to salvage. */
static inline int fuzz_store(const uint8_t *data, size_t size)
{
    char path[] = P_tmpdir "/kdbfs-fuzz-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    struct error err = {0};
    read_all(store_open(path, STORE_FROZEN, &err), &err);
    read_all(store_salvage(path, &err), &err);
    unlink(path);
    return 0;
}
