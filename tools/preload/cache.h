/*
 * Loads and saves kernels in $KDBFS_MOUNT/.miopen/cache with plain file calls. False means that
 * MIOpen's own function should run: a miss, no mount, MIOPEN_DISABLE_CACHE, or any failure.
 * Callable from any thread, and errno is left alone.
 */
#pragma once

#include "base/span.h"
#include "preload/host.h"

struct request {
    struct span arch;
    size_t cu;
    struct span source;
    struct span args;
    bool is_text; /* `source` is the program itself, and its md5 stands for the name */
};

/* Memory from host_allocate: the caller's header, then `capacity` bytes and one more. */
struct loaded {
    char *code; /* after the header, and followed by a NUL */
    size_t size;
    size_t capacity;
};

/* On success the caller owns the memory. */
bool cache_load(const struct request *request, const struct host *host, size_t header,
                struct loaded *loaded);

/* Never makes `.miopen/cache` itself, so nothing appears in a directory that is not mounted. */
bool cache_save(const struct request *request, struct span code);
