/*
 * Sees what other programs did to a store's file.
 *
 * A write-ahead log belongs to a path, not to a file. If a user moves or copies another database
 * into place while we keep the log alive, SQLite would apply the old pages to it, so such a log is
 * taken out of the way.
 */
#include "store/internal.h"

#include "base/owner.h"

#include <linux/limits.h>
#include <stdio.h>

/* The header and the roots of the table and its index, which almost any change touches. */
#define SAMPLE_BYTES 16384

/* Offsets of 32-bit words in the shared index of the log. */
#define SHM_REGION_BYTES 32768
#define SHM_FRAMES 4
#define SHM_SALT 8
#define SHM_BACKFILLED 24
#define SHM_ATTEMPTED 32

bool snapshot_is_current(const struct store *store)
{
    struct stamp now;
    return stamp_take(store->path, &now) && stamp_equal(&now, &store->opened);
}

static sqlite3_file *file_of(const struct store *store)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(store->own->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file;
}

static bool has_open_log(const struct store *store)
{
    /* Outside WAL mode this is the rollback journal, which is closed between transactions. */
    sqlite3_file *log = NULL;
    sqlite3_file_control(store->own->db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    return log && log->pMethods;
}

/* Only checkpoints write to a database that has a log, and each one moves these numbers. */
__attribute__((no_sanitize("thread"))) static struct checkpoint
read_checkpoint(const struct store *store)
{
    sqlite3_file *file = file_of(store);
    volatile void *region = NULL;
    if (store->access != STORE_WRITABLE || !has_open_log(store) ||
        file->pMethods->xShmMap(file, 0, SHM_REGION_BYTES, 0, &region) != SQLITE_OK || !region)
        return (struct checkpoint){0};
    const volatile uint32_t *words = region;
    struct checkpoint checkpoint = {words[SHM_SALT], words[SHM_FRAMES], words[SHM_BACKFILLED],
                                    true};
    checkpoint.finished = words[SHM_ATTEMPTED] == checkpoint.backfilled;
    return checkpoint;
}

static bool take_sample(const struct store *store, off_t size, struct md5 *sample)
{
    char bytes[SAMPLE_BYTES] = {0};
    sqlite3_file *file = file_of(store);
    int result = file->pMethods->xRead(file, bytes, sizeof bytes, 0);
    memcpy(bytes, &size, sizeof size); /* in place of the magic number */
    *sample = md5_of((struct span){bytes, sizeof bytes});
    return result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ;
}

/* Looks at the file. False if it is no longer there. */
static bool observe(const struct store *store, struct sighting *now)
{
    *now = store->checked;
    now->checkpoint = read_checkpoint(store);
    if (!stamp_take(store->path, &now->stamp))
        return false;
    if (!now->sampled || !stamp_same_database(&now->stamp, &store->checked.stamp))
        now->sampled = take_sample(store, now->stamp.size, &now->sample);
    return true;
}

static bool none_ran_between(struct checkpoint first, struct checkpoint second)
{
    return first.finished && second.finished && first.salt == second.salt &&
           first.backfilled == second.backfilled;
}

/* Whether the file's bytes changed, and surely not by a checkpoint. In doubt, the log is kept. */
static bool was_overwritten(const struct store *store, const struct sighting *now)
{
    const struct sighting *before = &store->checked;
    if (!before->sampled || !now->sampled || md5_equal(before->sample, now->sample))
        return false;
    struct checkpoint after = read_checkpoint(store);
    if (none_ran_between(before->checkpoint, after))
        return true;
    /* An empty log gets a new salt with its first frame. A checkpoint would be older than that. */
    return before->stamp.wal_size == 0 && now->checkpoint.frames > 0 && after.backfilled == 0 &&
           none_ran_between(now->checkpoint, after) && now->stamp.mtime > now->stamp.wal_mtime;
}

bool remove_beside(const struct store *store, const char *suffix, struct error *err)
{
    char path[PATH_MAX + sizeof "-wal"];
    snprintf(path, sizeof path, "%s%s", store->path, suffix);
    AS_OWNER_OF(store->path);
    return unlink(path) == 0 || errno == ENOENT || fail_errno_at(err, path, "cannot remove it");
}

static enum store_change drop_log(struct store *store)
{
    struct error ignored; /* Nothing more can be done for a log that cannot be removed. */
    sqlite3_db_config(store->own->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (remove_beside(store, "-wal", &ignored))
        remove_beside(store, "-shm", &ignored);
    return STORE_REPLACED;
}

/* The path leads to another file, or to none. Our file gets its commits, wherever it went. */
static enum store_change leave_moved_file(struct store *store, const struct stamp *other)
{
    bool log_is_ours = store->access == STORE_WRITABLE && store->checked.stamp.wal_inode &&
                       (!other || (other->wal_inode == store->checked.stamp.wal_inode &&
                                   other->wal_mtime <= other->ctime));
    if (!log_is_ours)
        return STORE_REPLACED;
    sqlite3_wal_checkpoint_v2(store->own->db, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    return other ? drop_log(store) : STORE_REPLACED;
}

static bool has_same_log(const struct store *store, const struct sighting *now)
{
    ino_t known = store->checked.stamp.wal_inode;
    return !known || known == now->stamp.wal_inode;
}

bool follow_start(struct store *store, struct error *err)
{
    struct sighting now;
    store->checked.stamp = store->opened;
    if (observe(store, &now) && stamp_same_file(&now.stamp, &store->opened))
        store->checked = now;
    return sql_number(store->own, "PRAGMA data_version", &store->data_version, err);
}

void follow_own_write(struct store *store)
{
    struct sighting now;
    if (observe(store, &now) && stamp_same_file(&now.stamp, &store->opened) &&
        has_same_log(store, &now) && !was_overwritten(store, &now))
        store->checked = now;
}

enum store_change store_check(struct store *store)
{
    if (!store_is_shared(store))
        return snapshot_is_current(store) ? STORE_SAME : STORE_REPLACED;
    if (!store->own)
        return STORE_REPLACED;
    struct sighting now;
    if (!observe(store, &now))
        return leave_moved_file(store, NULL);
    if (!stamp_same_file(&now.stamp, &store->opened))
        return leave_moved_file(store, &now.stamp);
    if (!has_same_log(store, &now))
        return STORE_REPLACED;
    if (was_overwritten(store, &now))
        return drop_log(store);

    int64_t version;
    struct error err;
    if (!sql_number(store->own, "PRAGMA data_version", &version, &err))
        return err.cause == CAUSE_DAMAGED ? STORE_REPLACED : STORE_SAME;
    /* Written to, yet SQLite saw no commit: pages that it has cached may be out of date. */
    if (version == store->data_version && !stamp_same_database(&now.stamp, &store->checked.stamp))
        return STORE_REPLACED;
    store->checked = now;
    bool edited = version != store->data_version;
    store->data_version = version;
    return edited ? STORE_EDITED : STORE_SAME;
}
