/*
 * The file's layout, in slots: pages counted from 0, without the lock-byte page.
 *
 *   the schema | the table's interior | the index | its overflow pages | each row's pages
 *
 * Each row has a leaf to itself, followed by its overflow pages, so a read decodes only the kernels
 * that it touches. Rows are in key order, and row i has rowid i + 1.
 */
#pragma once

#include "catalog/row.h"
#include "image/format.h"
#include "image/image.h"

/* At least four index entries fit on a page, so this is deep enough for any count. */
#define LEVELS_MAX 20

struct item {
    struct row *row; /* with a reference */
    struct span name;
    uint32_t slot;     /* of its leaf */
    uint32_t key_slot; /* of its index entry's overflow pages */

    /* Under the catalog's lock. */
    uint32_t pages_out; /* since it was last read whole; read-ahead takes them in any order */
    struct item *newer; /* while it is held */
    bool served;        /* a page of its object has gone out */
    bool missing;       /* it reads as a miss */
    bool kept;          /* held for the image's life */
    bool held;          /* among the image's recent rows */
};

/* One level of a b-tree, from the bottom up. */
struct level {
    uint32_t slot, pages;
    /* For the index: the items on this level, and where each page starts among them. */
    uint32_t *items; /* NULL on the lowest, which has them all */
    uint32_t *starts;
    uint32_t count;
};

struct image {
    struct catalog *catalog;
    struct item *items;
    uint32_t count;
    struct buffer names;
    struct item *oldest, *newest; /* the recent rows, under the catalog's lock */
    size_t held_bytes, kept_bytes;

    struct level table[LEVELS_MAX]; /* the lowest is the rows' leaves */
    struct level index[LEVELS_MAX];
    unsigned table_depth, index_depth;
    uint32_t key_overflow_slot, rows_slot, slots;
};

static inline uint32_t page_of_slot(uint32_t slot)
{
    return slot + 1 < LOCK_PAGE ? slot + 1 : slot + 2;
}

/* layout.c */

bool layout_build(struct image *image, struct error *err);

/* An `object` with no data stands for any of its size. */
struct record layout_row(const struct item *item, struct span object, const char *hash);
struct record layout_index_entry(const struct image *image, uint32_t item);
uint32_t layout_row_pages(const struct item *item);
