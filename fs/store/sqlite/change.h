/* Sees what other programs did to a shared store. One thread at a time, the writer included. */
#pragma once

#include "store/sqlite/sql.h"

/* How far the WAL has been copied into the database. */
struct checkpoint {
    uint32_t salt, frames, backfilled;
    bool finished; /* false also if there is no WAL */
};

struct file_state {
    struct checkpoint checkpoint; /* just before the stamp */
    struct stamp stamp;
    struct md5 sample; /* of its size and first pages */
    bool sampled;
};

struct tracker {
    struct connection *own; /* also the writer's; it waits for no lock; NULL once it is retired */
    struct file_state checked;
    int64_t data_version;
};

bool change_start(struct tracker *tracker, struct error *err);

/* As store_check. */
enum store_change change_check(struct tracker *tracker);

/* As store_checkpoint. It writes nothing into a file that was replaced. */
bool change_checkpoint(struct tracker *tracker);

/* So that change_check does not take our own writes for someone else's. */
void change_own_write(struct tracker *tracker);

/* Renames the store's WAL, which belongs to another file, so that SQLite neither applies nor
 * deletes it. */
bool change_set_wal_aside(const struct store *store, struct error *err);

/* Deletes the file whose name is the store's with `suffix`. */
bool change_remove_file(const struct store *store, const char *suffix, struct error *err);
