/* What a cache holds, for `kdb cache`. It reads keys and records, and no kernel. */
#pragma once

#include "kdb/cache/cache.h"

/* Zeroed is empty. */
struct contents {
    struct vector gpus; /* archs, sorted */
    size_t kernels;     /* each key once, without drafts and plain files */
    size_t records;     /* that its jobs use, which may lie in MIOpen's own directory */
    bool has_records_inside;
};

/* A file that cannot be read is a warning. */
bool contents_count(struct contents *contents, const struct kernel_cache *cache,
                    const struct model *model, struct error *err);
void contents_count_records(struct contents *contents, const struct kernel_cache *cache,
                            const struct model *model);
void contents_free(struct contents *contents);
