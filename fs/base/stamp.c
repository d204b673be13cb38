#include "base/stamp.h"

#include "base/clock.h"

#include <stdio.h>
#include <sys/stat.h>

struct sidecar sidecar_of(const char *database, const char *suffix)
{
    struct sidecar sidecar;
    snprintf(sidecar.path, sizeof sidecar.path, "%s%s", database, suffix);
    return sidecar;
}

struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){
        .device = status->st_dev,
        .inode = status->st_ino,
        .owner = status->st_uid,
        .group = status->st_gid,
        .mode = status->st_mode,
        .size = status->st_size,
        .mtime = clock_from_timespec(status->st_mtim),
        .ctime = clock_from_timespec(status->st_ctim),
    };
}

bool stamp_take(const char *path, struct stamp *stamp)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *stamp = stamp_of(&status);
    if (lstat(sidecar_of(path, "-wal").path, &status) == 0) {
        stamp->wal_inode = status.st_ino;
        stamp->wal_size = status.st_size;
        stamp->wal_mtime = clock_from_timespec(status.st_mtim);
    }
    return true;
}
