/* One MIOpen's cache, as `kdb cache` and `kdb prune` see it. For one thread. */
#pragma once

#include "miopen/model.h"
#include "share/usage.h"

enum cache_kind {
    CACHE_RUN,    /* a userdb of `kdb run` */
    CACHE_OWN,    /* MIOpen's own */
    CACHE_SHARED, /* an identity's directory, or rocFFT's beside those */
};

/* It owns its strings. Times are in seconds since 1970. */
struct kernel_cache {
    enum cache_kind kind;
    char *path;
    char *version, *library, *tag; /* each may be NULL */
    struct vector stores;          /* the paths of its databases or packs */
    struct vector files;           /* those of a build that keeps each kernel in a file */
    struct usage usage;
    int64_t last_use;
    bool running;        /* a `kdb run` has it now */
    uint64_t size;       /* of the files that `kdb prune` could remove */
    uint64_t disposable; /* how much of that any run makes again by itself */
};

/* "kdb run", "MIOpen" or "shared". */
const char *cache_kind_name(enum cache_kind kind);

/* Fills in the rest, given `kind`, `path`, `stores` and `files`. It opens no store. */
bool cache_describe(struct kernel_cache *cache, const struct model *model, struct error *err);

/* Whether the MIOpen of `model` has this version, or may have. */
bool cache_may_be_for(const struct kernel_cache *cache, const struct model *model);

/* `kdb run` serves MIOpen's own cache too, and records its use in the userdb of that version. */
bool cache_serves(const struct kernel_cache *userdb, const struct kernel_cache *own);

/* Visits what lies in the state directory and is `disposable`. */
void cache_each_disposable(const struct kernel_cache *cache,
                           void (*visit)(void *context, int directory, const char *name),
                           void *context);

void kernel_cache_free(struct kernel_cache *cache);
