/* What stat(2) says about a database file and its write-ahead log: enough to see a change. */
#pragma once

#include <linux/limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct stamp {
    dev_t device;
    ino_t inode;
    uid_t owner;
    gid_t group;
    mode_t mode;
    off_t size;
    int64_t mtime, ctime;
    ino_t wal_inode; /* 0 without a -wal file */
    off_t wal_size;
    int64_t wal_mtime;
};

struct sidecar {
    char path[PATH_MAX + 32];
};

/* The path of a file beside a database, with a suffix such as "-wal". */
struct sidecar sidecar_of(const char *database, const char *suffix);

/* Of the file alone. */
struct stamp stamp_of(const struct stat *status);

/* `path` has its links resolved already. False, with errno set, if the file cannot be reached. */
bool stamp_take(const char *path, struct stamp *stamp);

static inline bool stat_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool stamp_same_file(const struct stamp *a, const struct stamp *b)
{
    return a->device == b->device && a->inode == b->inode;
}

/* Nothing was written to the database file itself. */
static inline bool stamp_same_database(const struct stamp *a, const struct stamp *b)
{
    return stamp_same_file(a, b) && a->size == b->size && a->mtime == b->mtime &&
           a->ctime == b->ctime;
}

static inline bool stamp_equal(const struct stamp *a, const struct stamp *b)
{
    return stamp_same_database(a, b) && a->wal_size == b->wal_size &&
           (a->wal_size == 0 || a->wal_mtime == b->wal_mtime);
}

/* The same for stamps that are stamp_equal. */
uint64_t stamp_digest(const struct stamp *stamp, uint64_t seed);

/*
 * The same, for remembering that work on the file at `path` is done. It waits a moment until any
 * later change is sure to show, and else gives a digest that nothing will match.
 */
uint64_t stamp_digest_settled(const char *path, const struct stamp *stamp, uint64_t seed);

/* Differs after each start of the machine, so a file that records it need not be synced. */
uint64_t stamp_of_boot(void);

/* When the rows last changed. */
static inline int64_t stamp_mtime(const struct stamp *stamp)
{
    return stamp->wal_size && stamp->wal_mtime > stamp->mtime ? stamp->wal_mtime : stamp->mtime;
}

/* Of what stays when a file is copied with its times: its size, time and type, or that it is gone.
 */
uint64_t stamp_digest_copy(int at, const char *path);
