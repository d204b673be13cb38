#include "store/export.h"

#include "base/path.h"
#include "base/text.h"
#include "store/internal.h"
#include "store/schema.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define WRITE_VERSION_OFFSET 18 /* in SQLite's header: 1 with a journal, 2 with WAL */

struct export
{
    char *path;
    char *partial; /* beside it; NULL unless it is ours to delete */
    int fd;        /* holds the lock on `partial` */
    sqlite3 *db;
    sqlite3_stmt *insert;
};

static bool fail_sql(const struct export *export, struct error *err)
{
    return fail(err, sqlite3_errcode(export->db) == SQLITE_FULL ? ENOSPC : EIO,
                "%s: cannot write it: %s", export->path, sqlite3_errmsg(export->db));
}

/* The name is fixed, so what a killed writer left is reused rather than heaped up. */
static bool claim_partial(struct export *export, struct error *err)
{
    AUTO_FREE char *directory = path_directory(export->path);
    AUTO_FREE char *partial =
        directory ? text_format("%s/.%.240s.partial", directory, path_base(export->path)) : NULL;
    if (!allocated(partial, err))
        return false;
    export->fd = open(partial, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    struct stat opened, named;
    if (export->fd < 0 || fstat(export->fd, &opened) != 0)
        return fail_errno(err, "%s: cannot write it", export->path);
    if ((flock(export->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        lstat(partial, &named) != 0 || named.st_ino != opened.st_ino)
        return fail(err, EBUSY, "%s: another program is writing it", export->path);
    if (!S_ISREG(opened.st_mode) || opened.st_nlink != 1)
        return fail(err, EEXIST, "%s: %s is in the way; remove it", export->path, partial);
    export->partial = STEAL(partial);
    return ftruncate(export->fd, 0) == 0 || fail_errno(err, "%s: cannot write it", export->path);
}

static bool open_database(struct export *export, struct error *err)
{
    static const char start[] =
        "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN;" MIOPEN_TABLE_SQL
        ";" MIOPEN_INDEX_SQL;
    static const char insert[] = "INSERT OR REPLACE INTO kern_db VALUES(NULL, ?1, ?2, ?3, ?4, ?5)";
    /* SQLite's own locks would clash with ours on a network filesystem. */
    return (sqlite3_open_v2(export->partial, &export->db, SQLITE_OPEN_READWRITE, "unix-none") ==
                SQLITE_OK &&
            sqlite3_exec(export->db, start, NULL, NULL, NULL) == SQLITE_OK &&
            sqlite3_prepare_v2(export->db, insert, -1, &export->insert, NULL) == SQLITE_OK) ||
           fail_sql(export, err);
}

struct export *export_begin(const char *path, struct error *err)
{
    AUTO(cleanup_export) struct export *export = allocated(malloc(sizeof *export), err);
    if (!export)
        return NULL;
    *export = (struct export){.path = path_absolute(path), .fd = -1};
    if (!export->path) {
        error_set_errno(err, "%s", path);
        return NULL;
    }
    return claim_partial(export, err) && open_database(export, err) ? STEAL(export) : NULL;
}

bool export_add(struct export *export, struct span name, struct span args, const struct blob *blob,
                struct error *err)
{
    if (!blob->facts.hashed || (blob->codec != CODEC_RAW && blob->codec != CODEC_BZIP2))
        return fail(err, EINVAL, "%s: %.*s: MIOpen could not read this blob", export->path,
                    SPAN_BRIEF(name));
    struct md5_text hash = md5_format(blob->facts.md5);
    AUTO(sql_reset) sqlite3_stmt *insert = export->insert;
    sql_bind_text(insert, 1, name);
    sql_bind_text(insert, 2, args);
    sql_bind_blob(insert, 3, buffer_span(&blob->bytes));
    sql_bind_text(insert, 4, span_of(hash.text));
    sqlite3_bind_int64(insert, 5, blob->codec == CODEC_RAW ? 0 : blob->facts.size);
    return sqlite3_step(insert) == SQLITE_DONE || fail_sql(export, err);
}

bool export_finish(struct export *export, struct error *err)
{
    if (sqlite3_exec(export->db, "COMMIT", NULL, NULL, NULL) != SQLITE_OK)
        return fail_sql(export, err);
    if (fsync(export->fd) != 0 || rename(export->partial, export->path) != 0)
        return fail_errno(err, "%s: cannot write it", export->path);
    free(STEAL(export->partial));
    AUTO_FREE char *directory = allocated(path_directory(export->path), err);
    return directory && path_sync_directory(directory, err);
}

void export_close(struct export *export)
{
    if (!export)
        return;
    sqlite3_finalize(export->insert);
    sqlite3_close(export->db);
    if (export->partial)
        unlink(export->partial);
    cleanup_close(&export->fd);
    free(export->partial);
    free(export->path);
    free(export);
}

bool store_is_plain(const struct store *store)
{
    /* A live store has locks, which closing a descriptor would drop. */
    if (store->access != STORE_FROZEN || store->format != &miopen_format || !store->has_hashes)
        return false;
    AUTO_CLOSE int fd = open(store->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char version = 0;
    return fd >= 0 && pread(fd, &version, 1, WRITE_VERSION_OFFSET) == 1 && version == 1;
}
