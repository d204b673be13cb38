/*
 * A hash set of pointers, on Concurrency Kit's, which takes one word for each slot and survives a
 * failed allocation. The items stay the caller's, and so does locking.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <ck_hs.h>
#include <stdint.h>

struct table {
    ck_hs_t set;
};

/* Both take items. To look one up, pass a stand-in with the fields that these two read. */
typedef unsigned long table_hash_fn(const void *item, unsigned long seed);
typedef bool table_equal_fn(const void *a, const void *b);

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
