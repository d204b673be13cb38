/* A catalog's rows as those of an image: loading them, and holding them while they are read. */
#pragma once

#include "catalog/row.h"
#include "image/rows.h"

struct item {
    struct row *row; /* with a reference */
    struct span name;

    /* Under the catalog's lock. */
    struct item *newer; /* while it is held */
    uint32_t pages_out; /* since it was last read whole; read-ahead takes them in any order */
    bool served;        /* a page of its object has gone out */
    bool missing;       /* it reads as a miss */
    bool kept;          /* held for the image's life */
    bool held;          /* among the image's recent rows */
};

struct items {
    struct image_rows rows;
    struct catalog *catalog;
    struct item *list;
    struct buffer names;
    struct items *first; /* of its lineage, where the fields below count for all */

    /* Under the catalog's lock. */
    struct item *oldest, *newest; /* the recent rows */
    size_t held_bytes, kept_bytes;
};

/* With room for `count`. `first` is NULL for a new lineage. */
struct items *items_new(struct catalog *catalog, struct items *first, size_t count,
                        struct error *err);
