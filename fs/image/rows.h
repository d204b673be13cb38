/* What an image asks of whoever has its rows. Each function may run on many threads at once. */
#pragma once

#include "base/error.h"
#include "base/md5.h"

#define SIZE_UNKNOWN UINT32_MAX

struct row_shape {
    struct span name, args;
    uint32_t size; /* that its object has at most; SIZE_UNKNOWN only among sparse rows */
};

/* One read's time in one row. */
struct row_visit {
    uint32_t number;
    bool at_leaf;       /* it starts at the row's first page */
    size_t room;        /* the most bytes that an object may have there */
    uint32_t pages;     /* of the row */
    uint32_t served;    /* how many of them the read took */
    struct span object; /* this and the rest are for `open` to set; empty for a miss */
    struct md5 md5;
    void *handle;
};

/* Rows in the order of their keys, each key once. It starts a larger struct. */
struct image_rows {
    uint32_t count;
    /*
     * Unused pages lie between them. So a row needs no size, and reading ahead from one never
     * reaches the next; but the file is huge, and fails SQLite's integrity check.
     */
    bool sparse;
    struct row_shape (*shape)(const struct image_rows *rows, uint32_t number);
    /* `close` follows also if `open` fails. */
    bool (*open)(struct image_rows *rows, struct row_visit *visit, struct error *err);
    void (*close)(struct image_rows *rows, struct row_visit *visit);
    void (*free)(struct image_rows *rows); /* under the catalog's lock */
};
