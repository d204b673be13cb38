/*
 * Aligned columns on standard output. Add cells from left to right, row after row, and then print.
 * A failed allocation shows when it is printed. Put the column of longest text last: it is not
 * padded. For one thread.
 *
 *   AUTO_GRID struct grid grid = {.columns = columns, .count = COUNT_OF(columns)};
 */
#pragma once

#include "kdb/cli/output.h"

#include <stdint.h>

#define GRID_COLUMNS_MAX 16

struct column {
    const char *title; /* NULL in the first column means no line of titles */
    bool numeric;      /* aligned to the right */
};

struct grid {
    const struct column *columns;
    size_t count;
    const char *indent; /* before each line, or NULL */

    struct buffer cells; /* as they are printed, each ended by a NUL */
    size_t filled;
};

#define AUTO_GRID AUTO(grid_free)

void grid_free(struct grid *grid);

/* Any bytes: they are escaped for the terminal. */
void grid_text(struct grid *grid, enum colour colour, struct span text);
void grid_number(struct grid *grid, enum colour colour, uint64_t number);

/* Prints and flushes. A grid with no rows prints nothing. */
bool grid_print(struct grid *grid, struct error *err);
