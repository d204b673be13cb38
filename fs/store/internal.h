/* What the files of this folder share. */
#pragma once

#include "base/lock.h"
#include "store/store.h"

#include <sqlite3.h>
#include <sys/queue.h>

#define STATEMENTS_MAX 12

/* Used by one thread at a time. */
struct connection {
    sqlite3 *db;
    struct store *store;
    struct {
        const char *sql; /* a constant, told by its address */
        sqlite3_stmt *statement;
    } prepared[STATEMENTS_MAX];
    size_t last_prepared;
    LIST_ENTRY(connection) in_store;
    TAILQ_ENTRY(connection) in_pool;
    bool interrupted; /* its last wait for a lock was ended by a signal */
    bool warm;        /* in the pool: it still has its page cache */
};

/* One kind of store. */
struct format {
    enum store_format id;
    const char *table; /* by which it is recognised */
    struct store_traits traits;
    const char *last_id_sql;
    /* Checks the schema, and fills what else the store needs to know. */
    bool (*open)(struct connection *connection, struct error *err);
    bool (*scan)(struct connection *connection, store_visitor *visit, void *context,
                 struct error *err);
    /* Fills `blob`; its bytes and codec only if `with_bytes`. */
    bool (*read)(struct connection *connection, const struct store_key *key, bool with_bytes,
                 struct blob *blob, struct error *err);
    /* These two may be NULL. The first stands in for codec_decode. */
    bool (*decode)(const struct store *store, const struct blob *blob, struct buffer *object,
                   struct error *err);
    void (*close)(struct store *store);
};

extern const struct format rocfft_format;
extern const struct format miopen_format;
extern const struct format pack_format;

/* How far the log has been copied into the database. */
struct checkpoint {
    uint32_t salt, frames, backfilled;
    bool finished; /* false also if there is no log */
};

/* A live store's file at one moment. */
struct sighting {
    struct checkpoint checkpoint; /* just before the stamp */
    struct stamp stamp;
    struct md5 sample; /* of its size and first pages */
    bool sampled;
};

struct store {
    char *path;
    const struct format *format;
    enum store_access access;
    struct stamp opened; /* the file as it was at store_open */
    bool has_hashes;     /* MIOpen's schema since mid-2020 */
    bool warned_of_keys; /* belongs to whoever scans */
    bool salvage;
    bool shapeless; /* salvage found no header or no schema, so no SQL can run */

    /* A pack's. The dictionary, which may be NULL, is fixed once loaded. */
    struct lock dictionary_lock;
    struct ZSTD_DDict_s *dictionary;
    bool dictionary_loaded;

    /* Under the pool's lock. */
    LIST_HEAD(, connection) idle;
    LIST_HEAD(, connection) parked; /* see connection.c */
    LIST_ENTRY(store) in_shared;
    unsigned busy;
    bool registered, retired;

    /* For live stores; these belong to whoever calls store_check and the writer. */
    struct connection *own;
    struct sighting checked;
    int64_t data_version;
    bool in_wal_mode, durable;
};

/* connection.c */

/* A new connection that has not read the file yet, outside the pool. */
struct connection *connection_new(struct store *store, struct error *err);
void connection_destroy(struct connection *connection);

/* Reads the schema, which is when SQLite opens the files beside the database. */
bool connection_start(struct connection *connection, struct error *err);

/* Registers a store before its first connection, and takes one that is not in the pool yet. */
void pool_enter(struct store *store);
void pool_add(struct connection *connection);

/* Waits for the store's connections to come back, and closes them. No more are made. */
void pool_drain(struct store *store);

struct connection *pool_take(struct store *store, struct error *err);
void pool_return(struct connection **connection);

/* sql.c */

/* Fills `err` from the connection's last failure. Returns false. */
bool sql_fail(const struct connection *connection, struct error *err);

bool sql_run(struct connection *connection, const char *sql, struct error *err);

/* A statement that is prepared once for each connection. Hold it as AUTO(sql_reset). */
sqlite3_stmt *sql_prepare(struct connection *connection, const char *sql, struct error *err);
void sql_reset(sqlite3_stmt *const *statement);

/* For statements that run once. Hold it as AUTO(sql_finalize). */
sqlite3_stmt *sql_prepare_once(struct connection *connection, const char *sql, struct error *err);
void sql_finalize(sqlite3_stmt *const *statement);

/* The first column of the first row, or 0 if there is none. */
bool sql_number(struct connection *connection, const char *sql, int64_t *number, struct error *err);

/* Steps to the row that a lookup by id should find. ESTALE if it is not there. */
bool sql_step_to_row(struct connection *connection, sqlite3_stmt *statement, struct error *err);

/* A column's bytes, until the next step. Absent if it is NULL or a number; false without memory. */
bool sql_bytes(sqlite3_stmt *statement, int column, struct span *bytes, struct error *err);

/* Binds without copying. */
void sql_bind_text(sqlite3_stmt *statement, int index, struct span text);
void sql_bind_blob(sqlite3_stmt *statement, int index, struct span bytes);

/* carve.c */

/* Their ids are STORE_CARVED_ID or more, so these rows hide any that SQL finds. */
bool carve_scan(struct connection *connection, store_visitor *visit, void *context,
                struct error *err);
bool carve_read(struct connection *connection, int64_t id, bool with_bytes, struct blob *blob,
                struct error *err);

/* newfile_vfs.c */

/* Opens a database, which must have no journal, on the caller's descriptor. As sqlite3_open. */
int newfile_vfs_open(int fd, sqlite3 **db);

/* follow.c */

bool snapshot_is_current(const struct store *store);
bool follow_start(struct store *store, struct error *err);

/* So that store_check does not take our own writes for someone else's. */
void follow_own_write(struct store *store);

/* Deletes the file whose name is the store's with `suffix`. */
bool remove_beside(const struct store *store, const char *suffix, struct error *err);

/* scan.c */

/* Passes the current row to the store's visitor. Any failure but CAUSE_DAMAGED ends the scan. */
typedef bool row_reader(sqlite3_stmt *statement, void *context, struct error *err);

/*
 * Reads each row of `by_index`, if that is not NULL. Otherwise, or after damage, it reads those of
 * `by_id`: a query for the rows from id ?1 on, in order, with the id in its first column.
 */
bool scan_rows(struct connection *connection, const char *by_index, const char *by_id,
               row_reader *read_row, void *context, struct error *err);

/* recognise.c */

/*
 * Checks that the file is a whole SQLite database, or says what it is instead. Sets the store's
 * format if the header tells it.
 */
bool recognise_header(struct connection *connection, struct error *err);
const struct format *recognise_format(struct connection *connection, struct error *err);

/* Sets `found[i]` for each of `names` that the table has. Computed columns are refused. */
bool recognise_columns(struct connection *connection, const char *const *names, bool *found,
                       size_t count, struct error *err);
