/* Opens and closes connections to a store's file, which is untrusted. Callable from any thread. */
#pragma once

#include "base/owner.h"
#include "store/sqlite/sql.h"

/* It has not read the file yet. ESTALE if the path no longer leads to the store's file. */
struct connection *connection_new(const struct store *store, struct error *err);

/*
 * Opens the store's directory, to change it with its owner's rights until `acting` ends. Returns
 * the descriptor, or -1.
 */
int connection_enter_directory(const struct store *store, struct acting *acting, struct error *err);

/* Reads the schema, which is when SQLite opens the files beside the database. */
bool connection_start(struct connection *connection, struct error *err);

/* Sets the variable, which may be NULL, to NULL. */
void connection_close(struct connection **connection);

/* As sqlite3_open, on a copy of `fd`, for a file that nobody else sees and that has no journal. */
int connection_open_descriptor(int fd, sqlite3 **db);
