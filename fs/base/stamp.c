#include "base/stamp.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/digest.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* Times with fractions of a second come from the kernel's clock, which ticks at least this often.
 */
#define JIFFY_MAX (11 * MILLISECOND)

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

uint64_t stamp_digest(const struct stamp *stamp, uint64_t seed)
{
    const int64_t parts[] = {(int64_t)stamp->inode, stamp->size,     stamp->mtime,
                             stamp->ctime,          stamp->wal_size, stamp_mtime(stamp)};
    return DIGEST_OF_VALUE(parts, seed);
}

static int64_t unsettled_for(const struct stamp *stamp)
{
    int64_t changed = stamp_mtime(stamp) > stamp->ctime ? stamp_mtime(stamp) : stamp->ctime;
    int64_t tick = stamp->ctime % (10 * MILLISECOND) ? JIFFY_MAX : TIMESTAMP_TICK;
    int64_t age = clock_wall() - changed;
    /* A time in the future is no recent change's. */
    return age > -TIMESTAMP_TICK && age < tick ? tick - (age > 0 ? age : 0) : 0;
}

uint64_t stamp_digest_settled(const char *path, const struct stamp *stamp, uint64_t seed)
{
    int64_t wait = unsettled_for(stamp);
    struct stamp now;
    if (wait && wait <= JIFFY_MAX) {
        clock_sleep(wait);
        wait = !stamp_take(path, &now) || !stamp_equal(&now, stamp);
    }
    return stamp_digest(stamp, seed + (wait ? (uint64_t)clock_wall() : 0));
}

uint64_t stamp_of_boot(void)
{
    AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    char id[64];
    ssize_t size = fd < 0 ? -1 : read(fd, id, sizeof id);
    if (size > 0)
        return digest_of((struct span){id, (size_t)size}, 0);
    return (uint64_t)((clock_wall() - clock_read(CLOCK_BOOTTIME)) / (10 * SECOND));
}

uint64_t stamp_digest_copy(int at, const char *path)
{
    struct stat status = {0};
    fstatat(at, path, &status, AT_SYMLINK_NOFOLLOW);
    const int64_t parts[] = {status.st_size, stamp_of(&status).mtime, status.st_mode & S_IFMT};
    return DIGEST_OF_VALUE(parts, 0);
}
