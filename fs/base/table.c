/* Open addressing with linear probing. A probe compares tags, and so seldom touches an item. */
#include "base/table.h"

#include "base/clock.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define CAPACITY_MIN 16

unsigned long table_hash(struct span bytes, unsigned long seed)
{
    return (unsigned long)XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

static uint8_t tag_of(unsigned long hash)
{
    return (uint8_t)(hash >> (sizeof hash - 1) * CHAR_BIT | 1);
}

static size_t wrap(const struct table *table, size_t index)
{
    return index & (table->capacity - 1);
}

static void insert(struct table *table, void *item)
{
    unsigned long hash = table->hash(item, table->seed);
    size_t index = wrap(table, hash);
    while (table->tags[index])
        index = wrap(table, index + 1);
    table->slots[index] = item;
    table->tags[index] = tag_of(hash);
}

/* Keeps a quarter of the slots empty, so that every probe ends soon. */
static bool make_room(struct table *table, size_t count)
{
    struct table grown = *table;
    while (count > grown.capacity / 4 * 3 && grown.capacity < SIZE_MAX / 16)
        grown.capacity = grown.capacity ? 2 * grown.capacity : CAPACITY_MIN;
    if (grown.capacity == table->capacity)
        return true;
    grown.slots = calloc(grown.capacity, sizeof *grown.slots + sizeof *grown.tags);
    if (!grown.slots)
        return false;
    grown.tags = (uint8_t *)(grown.slots + grown.capacity);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->tags[i])
            insert(&grown, table->slots[i]);
    free(table->slots);
    *table = grown;
    return true;
}

bool table_init(struct table *table, table_hash_fn *hash, table_equal_fn *equal, struct error *err)
{
    *table = (struct table){.hash = hash, .equal = equal};
    if (getrandom(&table->seed, sizeof table->seed, GRND_NONBLOCK) != sizeof table->seed)
        table->seed = (unsigned long)clock_wall();
    return make_room(table, 1) || fail_memory(err);
}

void table_free(struct table *table, void (*release)(void *item))
{
    for (size_t i = 0; release && i < table->capacity; i++)
        if (table->tags[i])
            release(table->slots[i]);
    free(table->slots);
    *table = (struct table){0};
}

void table_reserve(struct table *table, size_t more)
{
    make_room(table, table->count + more);
}

/* The slot of the equal item, or else an empty one. */
static size_t probe(const struct table *table, const void *item)
{
    unsigned long hash = table->hash(item, table->seed);
    size_t index = wrap(table, hash);
    while (table->tags[index] &&
           (table->tags[index] != tag_of(hash) || !table->equal(table->slots[index], item)))
        index = wrap(table, index + 1);
    return index;
}

void *table_find(struct table *table, const void *item)
{
    size_t index = probe(table, item);
    return table->tags[index] ? table->slots[index] : NULL;
}

bool table_add(struct table *table, void *item, struct error *err)
{
    if (!make_room(table, table->count + 1))
        return fail_memory(err);
    insert(table, item);
    table->count++;
    return true;
}

void table_remove(struct table *table, const void *item)
{
    size_t index = probe(table, item);
    if (!table->tags[index])
        return;
    table->tags[index] = 0;
    table->count--;
    /* A probe stops at an empty slot, so the items after this one are placed again. */
    while (table->tags[index = wrap(table, index + 1)]) {
        table->tags[index] = 0;
        insert(table, table->slots[index]);
    }
}
