/*
 * A WAL belongs to a path, not to a file. If a user moves or copies another database into place
 * while we keep the WAL open, SQLite would apply the old pages to it, so such a WAL is set aside.
 */
#include "store/sqlite/change.h"

#include "base/directory.h"
#include "base/log.h"
#include "base/path.h"
#include "store/sqlite/connection.h"

#include <fcntl.h>
#include <stdio.h>

/* The header and the roots of the table and its index, which almost any change touches. */
#define SAMPLE_BYTES 16384

/* Offsets of 32-bit words in the shared index of the WAL. */
#define SHM_REGION_BYTES 32768
#define SHM_FRAMES 4
#define SHM_SALT 8
#define SHM_BACKFILLED 24
#define SHM_ATTEMPTED 32

/* Only checkpoints write to a database that has a WAL, and each one moves these numbers. */
__attribute__((no_sanitize("thread"))) static struct checkpoint
read_checkpoint(const struct connection *own)
{
    sqlite3_file *file = sql_file(own, SQLITE_FCNTL_FILE_POINTER);
    volatile void *region = NULL;
    /* Outside WAL mode the journal is the rollback journal, which is closed between transactions.
     */
    if (own->store->access != STORE_WRITABLE || !sql_file(own, SQLITE_FCNTL_JOURNAL_POINTER) ||
        file->pMethods->xShmMap(file, 0, SHM_REGION_BYTES, 0, &region) != SQLITE_OK || !region)
        return (struct checkpoint){0};
    const volatile uint32_t *words = region;
    struct checkpoint checkpoint = {words[SHM_SALT], words[SHM_FRAMES], words[SHM_BACKFILLED],
                                    true};
    checkpoint.finished = words[SHM_ATTEMPTED] == checkpoint.backfilled;
    return checkpoint;
}

static bool take_sample(const struct connection *own, off_t size, struct md5 *sample)
{
    char bytes[SAMPLE_BYTES] = {0};
    sqlite3_file *file = sql_file(own, SQLITE_FCNTL_FILE_POINTER);
    int result = file->pMethods->xRead(file, bytes, sizeof bytes, 0);
    memcpy(bytes, &size, sizeof size); /* in place of the magic number */
    *sample = md5_of((struct span){bytes, sizeof bytes});
    return result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ;
}

/* False if the file is no longer there. */
static bool observe(const struct tracker *tracker, struct file_state *now)
{
    *now = tracker->checked;
    now->checkpoint = read_checkpoint(tracker->own);
    if (!stamp_take(tracker->own->store->path, &now->stamp))
        return false;
    if (!now->sampled || !stamp_same_database(&now->stamp, &tracker->checked.stamp))
        now->sampled = take_sample(tracker->own, now->stamp.size, &now->sample);
    return true;
}

static bool none_ran_between(struct checkpoint first, struct checkpoint second)
{
    return first.finished && second.finished && first.salt == second.salt &&
           first.backfilled == second.backfilled;
}

/* Whether the file's bytes changed, and surely not by a checkpoint. In doubt, the WAL is kept. */
static bool was_overwritten(const struct tracker *tracker, const struct file_state *now)
{
    const struct file_state *before = &tracker->checked;
    if (!before->sampled || !now->sampled || md5_equal(before->sample, now->sample))
        return false;
    struct checkpoint after = read_checkpoint(tracker->own);
    if (none_ran_between(before->checkpoint, after))
        return true;
    /* An empty WAL gets a new salt with its first frame. A checkpoint would be older than that. */
    return before->stamp.wal_size == 0 && now->checkpoint.frames > 0 && after.backfilled == 0 &&
           none_ran_between(now->checkpoint, after) && now->stamp.mtime > now->stamp.wal_mtime;
}

bool change_remove_file(const struct store *store, const char *suffix, struct error *err)
{
    struct sidecar file = sidecar_of(store->path, suffix);
    return safe_unlink(file.path) == 0 || errno == ENOENT ||
           fail_errno_at(err, file.path, "cannot remove it");
}

static bool rename_to_free_name(int directory, const char *from, const char *to)
{
    if (renameat2(directory, from, directory, to, RENAME_NOREPLACE) == 0)
        return true;
    /* Network filesystems lack the flag. */
    return (errno == EINVAL || errno == ENOSYS) && linkat(directory, from, directory, to, 0) == 0 &&
           unlinkat(directory, from, 0) == 0;
}

bool change_set_wal_aside(const struct store *store, struct error *err)
{
    AUTO_ACTING(acting);
    AUTO_CLOSE int directory = connection_enter_directory(store, &acting, err);
    if (directory < 0)
        return false;
    struct sidecar wal = sidecar_of(store->path, "-wal"), aside = sidecar_of(wal.path, ".stale");
    for (unsigned copy = 2;
         !rename_to_free_name(directory, path_base(wal.path), path_base(aside.path)); copy++) {
        if (errno != EEXIST)
            return errno == ENOENT || fail_errno_at(err, wal.path, "cannot rename it");
        snprintf(aside.path, sizeof aside.path, "%s-wal.stale.%u", store->path, copy);
    }
    struct stat status;
    if (fstatat(directory, path_base(aside.path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_size == 0)
        unlinkat(directory, path_base(aside.path), 0);
    else
        log_warning("%s: the database was replaced, so its write-ahead log is kept as %s",
                    store->path, aside.path);
    return true;
}

static enum store_change leave_stale_wal(const struct connection *own)
{
    struct error err;
    sqlite3_db_config(own->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (!change_set_wal_aside(own->store, &err) || !change_remove_file(own->store, "-shm", &err))
        log_warning("%s", error_message(&err).text);
    return STORE_REPLACED;
}

/* The path leads to another file, or to none. Our file gets its commits, wherever it went. */
static enum store_change leave_moved_file(const struct tracker *tracker, const struct stamp *other)
{
    const struct connection *own = tracker->own;
    ino_t known = tracker->checked.stamp.wal_inode;
    if (own->store->access != STORE_WRITABLE || !known ||
        (other && (other->wal_inode != known || other->wal_mtime > other->ctime)))
        return STORE_REPLACED;
    sqlite3_wal_checkpoint_v2(own->db, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    return other ? leave_stale_wal(own) : STORE_REPLACED;
}

static bool has_same_wal(const struct tracker *tracker, const struct file_state *now)
{
    ino_t known = tracker->checked.stamp.wal_inode;
    return !known || known == now->stamp.wal_inode;
}

bool change_start(struct tracker *tracker, struct error *err)
{
    const struct stamp *opened = &tracker->own->store->opened;
    struct file_state now;
    tracker->checked.stamp = *opened;
    if (observe(tracker, &now) && stamp_same_file(&now.stamp, opened))
        tracker->checked = now;
    bool started = sql_number(tracker->own, "PRAGMA data_version", &tracker->data_version, err);
    /* No busy handler from here on: callers hold a lock of their own, and retry on EBUSY. */
    sqlite3_busy_handler(tracker->own->db, NULL, NULL);
    return started;
}

static bool is_still_ours(const struct tracker *tracker, struct file_state *now)
{
    return observe(tracker, now) && stamp_same_file(&now->stamp, &tracker->own->store->opened) &&
           has_same_wal(tracker, now) && !was_overwritten(tracker, now);
}

void change_own_write(struct tracker *tracker)
{
    struct file_state now;
    if (is_still_ours(tracker, &now))
        tracker->checked = now;
}

/* The checkpoint that this thread is running, and the file as that left it before syncing. */
static _Thread_local struct {
    const struct tracker *tracker;
    const sqlite3_io_methods *methods;
    struct file_state written;
} running;

static int observe_and_sync(sqlite3_file *file, int flags)
{
    observe(running.tracker, &running.written);
    return running.methods->xSync(file, flags);
}

bool change_checkpoint(struct tracker *tracker)
{
    struct file_state now;
    if (!is_still_ours(tracker, &now))
        return false;
    sqlite3 *db = tracker->own->db;
    sqlite3_file *file = sql_file(tracker->own, SQLITE_FCNTL_FILE_POINTER);
    running = (__typeof__(running)){tracker, file->pMethods, .written.sampled = false};
    sqlite3_io_methods watched = *file->pMethods;
    watched.xSync = observe_and_sync;
    file->pMethods = &watched;
    /* Copy and sync first: only truncating keeps writers out. */
    bool emptied =
        sqlite3_wal_checkpoint_v2(db, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL) == SQLITE_OK &&
        sqlite3_wal_checkpoint_v2(db, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) == SQLITE_OK;
    file->pMethods = running.methods;
    change_own_write(tracker);
    /* A `cp` over the file during the slow sync is not ours: let change_check see a write. */
    if (running.written.sampled && !md5_equal(running.written.sample, tracker->checked.sample))
        tracker->checked.stamp.ctime = 0;
    return emptied;
}

enum store_change change_check(struct tracker *tracker)
{
    if (!tracker->own)
        return STORE_REPLACED;
    const struct stamp *opened = &tracker->own->store->opened;
    struct file_state now;
    if (!observe(tracker, &now))
        return leave_moved_file(tracker, NULL);
    if (!stamp_same_file(&now.stamp, opened))
        return leave_moved_file(tracker, &now.stamp);
    if (!has_same_wal(tracker, &now)) {
        /* On closing, SQLite would delete by its name a WAL that it has never read. */
        sqlite3_file_control(tracker->own->db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
        return STORE_REPLACED;
    }
    if (was_overwritten(tracker, &now))
        return leave_stale_wal(tracker->own);
    if (now.stamp.owner != opened->owner || now.stamp.group != opened->group ||
        now.stamp.mode != opened->mode)
        return STORE_REPLACED;

    int64_t version;
    struct error err;
    if (!sql_number(tracker->own, "PRAGMA data_version", &version, &err))
        return err.cause == CAUSE_DAMAGED ? STORE_REPLACED : STORE_SAME;
    /* Written to, yet SQLite saw no commit: pages that it has cached may be out of date. */
    if (version == tracker->data_version &&
        !stamp_same_database(&now.stamp, &tracker->checked.stamp))
        return STORE_REPLACED;
    tracker->checked = now;
    bool edited = version != tracker->data_version;
    tracker->data_version = version;
    return edited ? STORE_EDITED : STORE_SAME;
}
