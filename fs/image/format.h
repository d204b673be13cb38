/* SQLite's file format: records, cells and b-tree pages. Pure functions. */
#pragma once

#include "base/span.h"

#include <stdint.h>

#define PAGE_BYTES 4096U

/* The page at 1 GiB holds SQLite's lock bytes, and nothing else. */
#define LOCK_PAGE ((1U << 30) / PAGE_BYTES + 1)

enum page_kind {
    INDEX_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,
};

#define RECORD_FIELDS_MAX 7

/* A row or an index entry. It borrows its text and blobs. Zeroed is empty. */
struct record {
    uint8_t types[RECORD_FIELDS_MAX * 5];
    size_t types_size;
    struct span fields[RECORD_FIELDS_MAX]; /* with no data: that many zeros, or `number` */
    uint32_t numbers[RECORD_FIELDS_MAX];
    size_t count;
};

void record_add_null(struct record *record);
void record_add_number(struct record *record, uint32_t number);
void record_add_text(struct record *record, struct span text);
void record_add_blob(struct record *record, struct span blob);

/* Adds zeros, so that the record is `size` bytes long. It must be shorter now. */
void record_pad(struct record *record, size_t size);
size_t record_size(const struct record *record);

/* That of a record with two texts of these sizes and a number above 0. */
size_t index_record_size(size_t name, size_t args);

/* How many overflow pages a record of `size` bytes needs on a page of this kind. */
uint32_t overflow_pages(enum page_kind kind, size_t size);

/* The room that an index entry of `size` bytes takes on a page, and that a page has. */
size_t index_cell_room(enum page_kind kind, size_t size);
size_t page_room(enum page_kind kind);

struct cell {
    uint32_t child;              /* on interior pages */
    uint32_t rowid;              /* on table pages */
    const struct record *record; /* on all but a table's interior pages */
    uint32_t overflow;           /* its first overflow page, if it needs any */
};

/* A b-tree page that is being filled. Its bytes start as zeros. */
struct page {
    uint8_t *bytes;
    size_t header; /* where the b-tree header starts */
    size_t content;
    unsigned cells;
    enum page_kind kind;
};

struct page page_begin(uint8_t *bytes, enum page_kind kind, uint32_t right_child);

/* Page 1: the file's header, then the leaf that holds the schema. */
struct page page_begin_file(uint8_t *bytes, uint32_t page_count);

/* The cell must fit. */
void page_add(struct page *page, const struct cell *cell);

/* Overflow page `index` of a record. `next` counts only if the record goes on. */
void page_overflow(uint8_t *bytes, enum page_kind kind, const struct record *record, uint32_t index,
                   uint32_t next);
