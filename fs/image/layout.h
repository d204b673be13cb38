/*
 * An image's layout, in slots: pages counted from 0, without the lock-byte page. After the schema
 * come segments, one for the first rows and one for each later addition:
 *
 *   new b-tree nodes | the index entries' overflow pages | each row's pages
 *
 * Each row has a leaf to itself, followed by its overflow pages, so a read decodes only the kernels
 * that it touches. Rows are numbered through all segments, and row i has rowid i + 1.
 */
#pragma once

#include "image/btree.h"
#include "image/image.h"
#include "image/rows.h"

#define NO_NODE UINT32_MAX

struct segment {
    struct image_rows *rows;
    uint32_t first_row, first_node, slot;
    uint32_t *key_slots, *row_slots; /* where each row's start, and then where the last ends */
};

struct image {
    struct lineage *lineage;       /* owns what it shares with the images that it came from */
    struct vector segments, nodes; /* of `struct segment` and `struct btree_node` */
    uint32_t table_root;           /* NO_NODE if that is the leaf of the only row */
    uint32_t index_root;
    uint32_t count, slots;
};

static inline uint32_t page_of_slot(uint32_t slot)
{
    return slot + 1 < LOCK_PAGE ? slot + 1 : slot + 2;
}

/*
 * An image of `rows`, and of those of `base` if there is one, at a cost that follows only `rows`.
 * Only the newest image of a lineage can be a base. It takes `rows` unless it fails.
 */
struct image *layout_make(const struct image *base, struct image_rows *rows, struct error *err);

/* False once a new lineage would be better, or for an image of fewer than two rows. */
bool layout_may_extend(const struct image *image);

/* The rows that have the key, and its number among them; or NULL. */
struct image_rows *layout_find(const struct image *image, const struct row_shape *key,
                               uint32_t *number);

const struct segment *layout_segment_at(const struct image *image, uint32_t slot);
uint32_t layout_node_slot(const struct image *image, uint32_t node);
uint32_t layout_row_slot(const struct image *image, uint32_t row);
uint32_t layout_key_slot(const struct image *image, uint32_t row);

/* An `object` with no data stands for any of its size. */
struct record layout_row(const struct row_shape *shape, struct span object, const char *hash);
struct record layout_index_entry(const struct image *image, uint32_t row);
uint32_t layout_row_pages(const struct row_shape *shape);
