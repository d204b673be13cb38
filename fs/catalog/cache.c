#include "catalog/cache.h"

#include "base/clock.h"

/* So many may pass the limit, or a file larger than it would be decoded for each request. */
#define READS_IN_PROGRESS 4
#define PINNED_MIN (32 * MIB)
#define SPENT_MAX (2 * MIB)
#define UNUSED_TIME (5 * SECOND)

void cache_init(struct cache *cache, size_t limit)
{
    *cache = (struct cache){.limit = limit, .loaded = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&cache->fresh);
    TAILQ_INIT(&cache->spent);
}

struct content *content_new(struct blob *blob, bool decoded, struct error *err)
{
    struct content *content = allocated(malloc(sizeof *content), err);
    if (!content) {
        blob_free(blob);
        return NULL;
    }
    *content = (struct content){.blob = *blob, .decoded = decoded, .references = 1};
    blob->bytes = (struct buffer){0};
    return content;
}

void content_unref(struct content *content)
{
    if (!content || --content->references)
        return;
    blob_free(&content->blob);
    free(content);
}

static size_t cost(const struct content *content)
{
    return sizeof *content + content->blob.bytes.capacity;
}

void cache_evict(struct cache *cache, struct content *content)
{
    if (content->list)
        TAILQ_REMOVE(content->list, content, in_list);
    else
        cache->pinned_bytes -= cost(content);
    cache->spent_bytes -= content->list == &cache->spent ? cost(content) : 0;
    cache->bytes -= cost(content);
    content->list = NULL;
    STEAL(content->row)->cached = NULL;
    content_unref(content);
}

bool cache_can_pin(const struct cache *cache, size_t size)
{
    return cache->pinned_bytes + size <= (cache->limit > PINNED_MIN ? cache->limit : PINNED_MIN);
}

/* The list's oldest, unless it is among its `newest` most recent. */
static struct content *victim(const struct content_list *list, unsigned newest)
{
    struct content *content = TAILQ_FIRST(list);
    for (unsigned i = 0; i < newest && content; i++)
        content = TAILQ_NEXT(content, in_list);
    return content ? TAILQ_FIRST(list) : NULL;
}

static void shrink(struct cache *cache)
{
    struct content *content;
    /* One spent object stays: read-ahead can ask for a file's end before its middle. */
    while ((cache->bytes > cache->limit || cache->spent_bytes > SPENT_MAX) &&
           (content = victim(&cache->spent, 1)))
        cache_evict(cache, content);
    while (cache->bytes > cache->limit && (content = victim(&cache->fresh, READS_IN_PROGRESS)))
        cache_evict(cache, content);
}

void cache_put(struct cache *cache, struct row *row, struct content *content, bool spent)
{
    content->references++;
    if (row->cached)
        cache_evict(cache, row->cached);
    row->cached = content;
    content->row = row;
    content->used_at = clock_steady();
    cache->bytes += cost(content);
    if (row->holds && cache_can_pin(cache, cost(content))) {
        cache->pinned_bytes += cost(content);
    } else {
        content->list = spent ? &cache->spent : &cache->fresh;
        cache->spent_bytes += spent ? cost(content) : 0;
        TAILQ_INSERT_TAIL(content->list, content, in_list);
    }
    shrink(cache);
}

void cache_sweep(struct cache *cache)
{
    int64_t unused_since = clock_steady() - UNUSED_TIME;
    struct content *content;
    while ((content = TAILQ_FIRST(&cache->spent)) && content->used_at < unused_since)
        cache_evict(cache, content);
    while (cache->bytes > cache->limit && (content = TAILQ_FIRST(&cache->fresh)) &&
           content->used_at < unused_since)
        cache_evict(cache, content);
}
