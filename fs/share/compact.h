/* Compacts a shared directory, beside any publishers and other compactions. For one thread. */
#pragma once

#include "share/fold.h"

struct compaction {
    const char *drop; /* what the user calls a kernel or record to withdraw first, or NULL */

    /* The tree path that `typed` means among `packs`, for the caller to free. ENOENT if none. */
    char *(*find)(const struct source_spec *packs, const char *directory, const char *typed,
                  struct error *err);

    /* Called for each fold, and once for an identity whose packs or records need none. */
    bool (*report)(const char *directory, bool of_records, const struct fold_result *result,
                   struct error *err);
};

/* `top` is DIR or one identity's directory. An error with no reason is in the log already. */
bool share_compact(const char *top, const struct compaction *compaction, struct error *err);
