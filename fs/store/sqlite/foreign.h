/*
 * One connection to an SQLite file that another program owns and that the catalog does not hold,
 * with the same care as for a store. For one thread. Errors name no file.
 */
#pragma once

#include "store/sqlite/connection.h"

enum foreign_access {
    FOREIGN_SNAPSHOT, /* takes no lock, and leaves nothing beside the file */
    FOREIGN_WRITE,
    FOREIGN_CREATE, /* as FOREIGN_WRITE, and makes the file if it is missing */
};

/* Zeroed may be closed. It must not be moved while it is open. */
struct foreign {
    struct store store;
    struct connection *connection;
    struct acting acting; /* root writes with the rights of the directory's owner */
};

bool foreign_open(struct foreign *file, const char *path, enum foreign_access access,
                  struct error *err);

/* Rolls back what was not committed. */
void foreign_close(struct foreign *file);

/* Whether a snapshot is still what the file holds. If not, what was read of it may be torn. */
bool foreign_is_unchanged(const struct foreign *file);

/* Runs a bound statement that returns no row. */
bool foreign_step(struct foreign *file, sqlite3_stmt *statement, struct error *err);
