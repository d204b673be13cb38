/*
 * A new SQLite file that appears whole or not at all. It has no name while it is written. Where the
 * filesystem cannot do that, it is `.kdbfs-<random>.partial` in the same directory, and a fatal
 * signal that the program does not handle deletes it.
 *
 * One thread at a time for each file. Every error names the file.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <sys/types.h>

#define NEWFILE_PARTIAL_PREFIX ".kdbfs-"
#define NEWFILE_PARTIAL_SUFFIX ".partial"

/* Zeroed, the file gets what any new file does. */
struct newfile_rights {
    mode_t mode; /* exactly these bits, if not 0 */
    bool has_group;
    gid_t group; /* as far as the user may give it */
};

struct newfile;
struct sqlite3_stmt;

/* Runs `schema` in the empty database. Nothing happens to `path` itself until newfile_finish. */
struct newfile *newfile_begin(const char *path, struct newfile_rights rights, unsigned page_size,
                              const char *schema, struct error *err);

/* The statement lasts as long as the file. */
struct sqlite3_stmt *newfile_prepare(struct newfile *file, const char *sql, struct error *err);

/* Runs a bound statement once, and resets it. */
bool newfile_step(struct newfile *file, struct sqlite3_stmt *statement, struct error *err);

/* Commits and syncs, after which little can fail. It is optional, and ends the writing. */
bool newfile_seal(struct newfile *file, struct error *err);

/* Seals the file, and puts it in the place of any other at the path. */
bool newfile_finish(struct newfile *file, struct error *err);

/* Deletes what was not finished. NULL is allowed. */
void newfile_close(struct newfile *file);

const char *newfile_path(const struct newfile *file);
