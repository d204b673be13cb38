/*
 * A new SQLite file that appears whole or not at all (base/tmpfile.h). One thread at a time for
 * each file. Every error but ENOMEM is CAUSE_OUTPUT, and names the file.
 */
#pragma once

#include "base/error.h"
#include "base/tmpfile.h"

#include <fcntl.h>

struct newfile_place {
    int directory; /* AT_FDCWD, or the path's directory, which is then not looked up again */
    const char *path;
    struct file_rights rights;
};

struct newfile;
struct sqlite3_stmt;

/* Runs `schema` in the empty database. Nothing happens at the path until newfile_finish. */
struct newfile *newfile_begin(struct newfile_place place, unsigned page_size, const char *schema,
                              struct error *err);

/* The statement lasts as long as the file. */
struct sqlite3_stmt *newfile_prepare(struct newfile *file, const char *sql, struct error *err);

/* Runs a bound statement once, and resets it. */
bool newfile_step(struct newfile *file, struct sqlite3_stmt *statement, struct error *err);

/* Runs a query for one number. */
bool newfile_number(struct newfile *file, const char *sql, size_t *number, struct error *err);

/* Commits and syncs, after which little can fail. It is optional, and ends the writing. */
bool newfile_seal(struct newfile *file, struct error *err);

/* Seals the file, and puts it in the place of any other at the path. */
bool newfile_finish(struct newfile *file, struct error *err);

/* Deletes what was not finished. NULL is allowed. */
void newfile_close(struct newfile *file);

const char *newfile_path(const struct newfile *file);
