/* The kernels of a cache that may be dropped, each with its last use and the room that it takes. */
#pragma once

#include "base/arena.h"
#include "kdb/cache/cache.h"

struct stored_kernel {
    struct inventory *inventory;
    const char *file; /* one of the cache's `stores` or `files` */
    const char *path; /* in the tree, if it was asked for */
    int64_t id;
    uint64_t digest; /* store_key_digest, of its key as a scan gives it */
    int64_t time;    /* of its last use, else the latest at which it can have been made */
    uint64_t size;
    bool dropped; /* the caller's */
};

/* Set `cache`, and zero the rest. */
struct inventory {
    struct kernel_cache *cache;
    struct vector kernels; /* file by file */
    size_t kept;         /* overrides, drafts, plain files, and the kernels of a user's own packs */
    struct vector whole; /* the cache's stores that were read to the end, and hold none of those */
    uint64_t slack;      /* in free pages that are worth giving back */
    bool failed;         /* a store could not be read, as the log says; all of it stays */
    struct arena arena;
};

/* It reads every kernel of a database, since only the stored bytes tell an override. */
bool inventory_take(struct inventory *inventory, const struct model *model, bool with_paths,
                    struct error *err);
void inventory_free(struct inventory *inventory);

/* The free bytes of a database if they are worth copying the rest for, else 0. */
uint64_t inventory_slack(const struct store *store);
