#include "base/table.h"

#include "base/clock.h"

#include <stdlib.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static void release_slots(void *slots, size_t size, bool deferred)
{
    (void)size;
    (void)deferred;
    free(slots);
}

static struct ck_malloc allocator = {.malloc = malloc, .free = release_slots};

unsigned long table_hash(struct span bytes, unsigned long seed)
{
    return (unsigned long)XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

bool table_init(struct table *table, table_hash_fn *hash, table_equal_fn *equal, struct error *err)
{
    unsigned long seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) != sizeof seed)
        seed = (unsigned long)clock_wall();
    return ck_hs_init(&table->set, CK_HS_MODE_SPMC | CK_HS_MODE_OBJECT | CK_HS_MODE_DELETE, hash,
                      equal, &allocator, 16, seed) ||
           fail_memory(err);
}

void table_free(struct table *table, void (*release)(void *item))
{
    if (!table->set.map)
        return;
    ck_hs_iterator_t iterator = CK_HS_ITERATOR_INITIALIZER;
    void *item;
    while (release && ck_hs_next(&table->set, &iterator, &item))
        release(item);
    ck_hs_destroy(&table->set);
    table->set.map = NULL;
}

void table_reserve(struct table *table, size_t more)
{
    /* The set grows when it is half full. A small addition is left to that doubling. */
    size_t count = ck_hs_count(&table->set);
    if (more > 2 * count)
        ck_hs_grow(&table->set, 2 * (count + more) + 2);
}

static unsigned long hash_of(const struct table *table, const void *item)
{
    return table->set.hf(item, table->set.seed);
}

void *table_find(struct table *table, const void *item)
{
    return ck_hs_get(&table->set, hash_of(table, item), item);
}

bool table_add(struct table *table, void *item, struct error *err)
{
    return ck_hs_put_unique(&table->set, hash_of(table, item), item) || fail_memory(err);
}

void table_remove(struct table *table, const void *item)
{
    ck_hs_remove(&table->set, hash_of(table, item), item);
}
