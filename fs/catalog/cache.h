/*
 * Objects in memory. An object that was read to its end is "spent": the kernel's page cache has it
 * now, so it goes first, and within seconds. An open file's object is pinned, up to a limit.
 * Everything here needs the catalog's lock.
 */
#pragma once

#include "catalog/row.h"

struct cache {
    TAILQ_HEAD(content_list, content) fresh, spent; /* longest unused first */
    size_t limit, bytes, pinned_bytes, spent_bytes;
    pthread_cond_t loaded;
};

/* An object, as it is stored or decoded. It is immutable, and outlives eviction by reference. */
struct content {
    struct blob blob;
    bool decoded;
    struct row *row;           /* NULL once evicted */
    struct content_list *list; /* NULL while pinned or evicted */
    TAILQ_ENTRY(content) in_list;
    unsigned references;
    int64_t used_at;
};

void cache_init(struct cache *cache, size_t limit);

/* Takes the blob's bytes, also when it fails. The result has one reference. */
struct content *content_new(struct blob *blob, bool decoded, struct error *err);
void content_unref(struct content *content);

/* Makes `content` the row's, in place of any other. Spent content goes first, and soon. */
void cache_put(struct cache *cache, struct row *row, struct content *content, bool spent);
void cache_evict(struct cache *cache, struct content *content);

/* Whether an object of this size could be pinned now. */
bool cache_can_pin(const struct cache *cache, size_t size);

/* Evicts what was spent, or is over the limit, and has been unused for a while. */
void cache_sweep(struct cache *cache);
