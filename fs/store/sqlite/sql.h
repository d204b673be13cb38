/* Statements on a connection, and SQLite's errors as ours. One thread at a time for each. */
#pragma once

#include "store/descriptor.h"
#include "store/format.h"

#include <sqlite3.h>

#define STATEMENTS_MAX 12

struct connection {
    struct descriptor descriptor;
    sqlite3 *db;
    const struct store *store;
    struct {
        const char *sql; /* a constant, told by its address */
        sqlite3_stmt *statement;
    } prepared[STATEMENTS_MAX];
    size_t last_prepared;
    bool interrupted; /* a signal ended its last wait for a lock */

    /* These belong to pool.c. */
    struct pool *pool;
    LIST_ENTRY(connection) in_pool;
    TAILQ_ENTRY(connection) by_age;
    bool warm; /* it still has its page cache */
};

/* Fills `err` from the connection's last failure. Returns false. */
bool sql_fail(const struct connection *connection, struct error *err);

bool sql_run(struct connection *connection, const char *sql, struct error *err);

/* A statement that is prepared once for each connection. Hold it as AUTO(sql_reset). */
sqlite3_stmt *sql_prepare(struct connection *connection, const char *sql, struct error *err);
void sql_reset(sqlite3_stmt *const *statement);

/* For statements that run once. Hold it as AUTO(sql_finalize). */
sqlite3_stmt *sql_prepare_once(struct connection *connection, const char *sql, struct error *err);
void sql_finalize(sqlite3_stmt *const *statement);

/* The first column of the first row, or 0 if there is none. `sql` is a constant. */
bool sql_number(struct connection *connection, const char *sql, int64_t *number, struct error *err);

/* ESTALE, and SQLITE_DONE as the connection's code, if there is no further row. */
bool sql_step_to_row(struct connection *connection, sqlite3_stmt *statement, struct error *err);

/* The same for the constant `sql`, with `id` as ?1. Hold it as AUTO(sql_reset). */
sqlite3_stmt *sql_find(struct connection *connection, const char *sql, int64_t id,
                       struct error *err);

/* A column's bytes, until the next step. Absent if it is NULL or a number; false without memory. */
bool sql_bytes(sqlite3_stmt *statement, int column, struct span *bytes, struct error *err);

/* Binds without copying. */
void sql_bind_text(sqlite3_stmt *statement, int index, struct span text);
void sql_bind_blob(sqlite3_stmt *statement, int index, struct span bytes);

/* With SQLITE_FCNTL_FILE_POINTER the database file, with SQLITE_FCNTL_JOURNAL_POINTER its WAL. NULL
 * unless it is open. */
sqlite3_file *sql_file(const struct connection *connection, int which);
