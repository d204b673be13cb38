/*
 * The shape of SQLite's b-trees, over entries that are only numbers. A node never changes: an
 * insertion replaces it in the table of nodes, so a copy of that table is a snapshot.
 */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "image/format.h"

struct btree_node {
    enum page_kind kind;
    uint32_t count;
    const uint32_t *entries;
    const uint32_t *children; /* `count` + 1 node numbers, or NULL on the lowest level */
};

/* The entries of an index. A table's are the numbers of all its rows but the last, as dividers. */
struct btree_keys {
    const void *context;
    size_t (*record_size)(const void *context, uint32_t entry);
    int (*compare)(const void *context, uint32_t entry, const void *key);
};

struct btree {
    struct vector *nodes; /* by their numbers; several trees may share it */
    struct arena *arena;
    const struct btree_keys *index; /* NULL for a table */
    uint32_t root;
};

/* From the entries 0 to `count` - 1, which are in order. */
bool btree_build(struct btree *tree, uint32_t count, struct error *err);

/* In an index at the place of its `key`, and in a table at the end. */
bool btree_insert(struct btree *tree, uint32_t entry, const void *key, struct error *err);

bool btree_find(const struct btree *tree, const void *key, uint32_t *entry);
