/*
 * MIOpen's own kernel cache as `userdb`. People name it by its top, ~/.cache/miopen or
 * MIOPEN_CUSTOM_CACHE_DIR, where MIOpen may look only in the directory of its version.
 */
#pragma once

#include "miopen/model.h"
#include "source/spec.h"

/* Zeroed is empty. It owns its strings. */
struct own_cache {
    char *directory; /* where MIOpen looks; NULL if the path is no cache of MIOpen's */
    bool exact;      /* else that may be a version directory inside it */
    bool unused;     /* in this environment MIOpen has another cache */
    char *version;   /* the library's, or NULL */
    char *loose;     /* ~/.cache/miopen itself, where kdbfs may have written; or NULL */
    char *run;       /* the default userdb of `kdb run` for the library, or NULL */
};

void own_cache_free(struct own_cache *cache);

/* False if `path`, which is absolute, is surely no such cache. It reads no library. */
bool own_cache_may_be(const char *path);

/*
 * Fills the zeroed `cache` for `path`. Without a `model` it asks for one, if need be. For a
 * `writer`, it warns where MIOpen may not see the writes.
 */
bool own_cache_find(const char *path, const struct model *model, bool writer,
                    struct own_cache *cache, struct error *err);

/*
 * Copies SOURCE into the empty `narrowed`. The top of a cache becomes the library's directory in
 * it, if that has a database, so that no other version's kernels show beneath the user's.
 */
bool own_cache_narrow(const struct source_spec *spec, struct source_spec *narrowed,
                      struct error *err);
