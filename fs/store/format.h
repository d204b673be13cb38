/*
 * What a store format implements. To add one, write a file in formats/ and list it in
 * store.c. Its errors need not name the file, and it need not check md5s: store.c does both.
 */
#pragma once

#include "store/types.h"

struct store {
    char *path;
    enum store_access access; /* the format's `open` may lower STORE_SHARED to STORE_FROZEN */
    bool salvage;
    struct stamp opened;
    const struct format *format;
    void *state;         /* the format's own */
    const void *context; /* likewise, from whoever opened it */
};

struct format {
    struct store_traits traits;
    size_t state_size; /* it starts as zeros */
    bool carves;       /* salvage tries it on a file that no format's probe accepts */

    /* `head` is the start of the file. `open` fails with ENOEXEC to let the next format try. */
    bool (*probe)(struct span head);
    bool (*open)(struct store *store, struct span head, struct error *err);
    /* Frees what the state holds, also after `open` failed. */
    void (*close)(struct store *store);

    bool (*scan)(struct store *store, store_visitor *visit, void *context, struct error *err);
    /* Fills `blob`; its bytes and codec only if `with_bytes`. */
    bool (*read)(struct store *store, const struct store_key *key, bool with_bytes,
                 struct blob *blob, struct error *err);

    /* The rest may be NULL, and are as in store.h. `decode` stands in for codec_decode. */
    bool (*decode)(const struct store *store, const struct blob *blob, struct buffer *object,
                   struct error *err);
    bool (*has_checksum_of)(const struct blob *blob, struct span object);
    bool (*scan_after)(struct store *store, int64_t after, store_visitor *visit, void *context,
                       struct error *err);
    size_t (*estimate)(struct store *store);
    bool (*check_integrity)(struct store *store, damage_visitor *visit, void *context,
                            struct error *err);
    /* For shared stores. Without these two, every store of the format is a snapshot. */
    enum store_change (*check)(struct store *store);
    void (*retire)(struct store *store);
};

static inline bool is_shared(const struct store *store)
{
    return store->access != STORE_FROZEN;
}
