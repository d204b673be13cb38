/*
 * MIOpen's SQLite tuning databases, up to ROCm 6.1, in the terms of its text files. Row ids are
 * local to a file, so a row is known by its key: the columns of its `config`, joined by "x". Schema
 * 1.0.0 holds several GPUs, and its keys end in "@ARCH@CUS". For one thread.
 */
#pragma once

#include "base/buffer.h"

/* Whether the file is an SQLite database with both tables, whatever their columns. */
bool perf_db_probe(const char *path);

/*
 * Appends "KEY=SOLVER:PARAMS\n" for each row, up to `limit` bytes. A byte that would end a field
 * early becomes a control character. ESTALE if the file was written meanwhile.
 */
bool perf_db_read(const char *path, size_t limit, struct buffer *lines, struct error *err);

struct perf_change {
    struct span key, solver;
    struct span params; /* no data removes the row; else it is added unless there is one */
};

/* Makes the changes in order, in one transaction, and the database if it is missing. */
bool perf_db_change(const char *path, const struct perf_change *changes, size_t count,
                    struct error *err);
