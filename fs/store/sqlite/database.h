/* What the formats that are SQLite files share. The state of each starts with a struct database. */
#pragma once

#include "store/sqlite/change.h"
#include "store/sqlite/pool.h"
#include "store/sqlite/scan.h"

#define READ_VERSION_OFFSET 19 /* in SQLite's header: 1 with a journal, 2 with a WAL */

/* A format's table of keys. `scan` and `read` are as in struct format, on a pooled connection. */
struct key_table {
    const char *name;
    const char *last_id_sql;
    bool (*scan)(struct scan *scan, struct error *err);
    bool (*read)(struct connection *connection, const struct store_key *key, bool with_bytes,
                 struct blob *blob, struct error *err);
};

struct database {
    const struct key_table *table;
    struct pool pool;
    bool current_schema; /* MIOpen's since mid-2020, with hashes: the one that we write */

    bool lacks_wal; /* its header asks for a write-ahead log, and there is none */

    /* For shared stores. */
    struct lock_holder holder;
    struct tracker tracker;
    bool in_wal_mode, durable;
};

static inline struct database *database_of(const struct store *store)
{
    return store->state;
}

/* Whether `head` starts as an SQLite file does, as far as it goes. */
bool database_probe(struct span head);

/* The 32-bit number at `offset` in the header, or 0 if that is cut off. */
uint32_t database_header_word(struct span head, size_t offset);

/*
 * Checks that the file is as long as `head` says, unless that is empty, and makes the first
 * connection, for the format to check the schema on. No SQL has run yet.
 */
struct connection *database_connect(struct store *store, struct span head,
                                    const struct key_table *table, struct error *err);

/*
 * Sets `found[i]` for each of `names` that the table has as a column. Computed columns are refused.
 * ENOEXEC if it has no such table.
 */
bool database_find_columns(struct connection *connection, const char *const *names, bool *found,
                           size_t count, struct error *err);

/* Ends a format's `open`. */
bool database_start(struct store *store, struct error *err);

/* The members of struct format of the same names. */
void database_close(struct store *store);
bool database_scan(struct store *store, store_visitor *visit, void *context, struct error *err);
bool database_scan_after(struct store *store, int64_t after, store_visitor *visit, void *context,
                         struct error *err);
bool database_read(struct store *store, const struct store_key *key, bool with_bytes,
                   struct blob *blob, struct error *err);
size_t database_estimate(struct store *store);
bool database_check_integrity(struct store *store, damage_visitor *visit, void *context,
                              struct error *err);
enum store_change database_check(struct store *store);

#define DATABASE_OPERATIONS                                                                        \
    .scan = database_scan, .read = database_read, .estimate = database_estimate,                   \
    .check_integrity = database_check_integrity, .check = database_check, .retire = database_close
