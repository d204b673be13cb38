/*
 * A hash set of pointers. The items stay the caller's, and so does locking.
 *
 * It takes nine bytes for each slot, and survives a failed allocation. The tables that
 * distributions package do not do both: uthash adds 56 bytes to each item, and stb_ds cannot report
 * a failure.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <stdint.h>

/* Both take items. To look one up, pass a stand-in with the fields that these two read. */
typedef unsigned long table_hash_fn(const void *item, unsigned long seed);
typedef bool table_equal_fn(const void *a, const void *b);

struct table {
    void **slots;
    uint8_t *tags;          /* for each slot: 0 if it is empty, else some bits of its item's hash */
    size_t capacity, count; /* the capacity is 0 or a power of two */
    table_hash_fn *hash;
    table_equal_fn *equal;
    unsigned long seed;
};

/* For hash functions. The seed is random, so a store cannot choose keys that collide. */
unsigned long table_hash(struct span bytes, unsigned long seed);

bool table_init(struct table *table, table_hash_fn *hash, table_equal_fn *equal, struct error *err);

/* Passes each item to `release`, if that is not NULL. A zeroed table may be freed. */
void table_free(struct table *table, void (*release)(void *item));

/* Makes room for `more` items at once, which is faster than growing. It may do nothing. */
void table_reserve(struct table *table, size_t more);

void *table_find(struct table *table, const void *item);

/* No equal item may be there. */
bool table_add(struct table *table, void *item, struct error *err);
void table_remove(struct table *table, const void *item);
