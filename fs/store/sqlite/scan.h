/* Walks a table's rows, and around its damaged pages. */
#pragma once

#include "store/sqlite/sql.h"

/* One store_scan. */
struct scan {
    struct connection *connection;
    store_visitor *visit;
    void *context;
    int64_t after;     /* if above 0, only rows with a higher id are wanted */
    size_t keyless;    /* for the format: rows that it left out */
    size_t inline_max; /* for the format: a longer key spills out of its index page */
};

typedef bool row_reader(sqlite3_stmt *statement, struct scan *scan, struct error *err);

/*
 * Reads each row of `by_index`, if that is not NULL. Otherwise, or after damage, it reads those of
 * `by_id`: a query for the rows from id ?1 on, in order, with the id in its first column. Any
 * failure of `read_row` but CAUSE_DAMAGED ends the scan.
 */
bool scan_rows(struct scan *scan, const char *by_index, const char *by_id, row_reader *read_row,
               struct error *err);
