#include "mount/mountpoint.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "base/mounts.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static bool is_kdbfs(struct mount_info mounted)
{
    return strcmp(mounted.type, "fuse.kdbfs") == 0;
}

static bool fail_unreachable(const char *typed, struct error *err)
{
    if (errno == ENOENT)
        return fail_at(err, ENOENT, typed,
                       "the mount point does not exist" REMEDY "create it with mkdir -p");
    if (errno == ENOTCONN || errno == ECONNABORTED)
        return fail_at(err, ENOTCONN, typed,
                       "a stale mount is in the way, its driver has ended" REMEDY
                       "remove it with fusermount3 -u, or umount as root");
    return fail_errno_at(err, typed, "cannot reach the mount point");
}

static bool check_directory(const char *typed, struct error *err)
{
    /* The kernel may answer stat from its cache, but statfs shows a dead driver. */
    struct statfs filesystem;
    struct stat status;
    if (statfs(typed, &filesystem) != 0 || stat(typed, &status) != 0)
        return fail_unreachable(typed, err);
    return S_ISDIR(status.st_mode) || fail_at(err, ENOTDIR, typed,
                                              "the mount point is not a directory" REMEDY
                                              "give SOURCE first, then a directory");
}

char *mountpoint_resolve(const char *typed, struct error *err)
{
    if (!check_directory(typed, err))
        return NULL;
    AUTO_FREE char *path = realpath(typed, NULL);
    if (!path) {
        fail_unreachable(typed, err);
        return NULL;
    }
    if (is_kdbfs(mounts_at(path)))
        return fail_null_at(err, EBUSY, typed,
                            "kdbfs is already mounted there" REMEDY
                            "unmount it first with fusermount3 -u");
    return STEAL(path);
}

/*
 * Changes the flags of the mount alone where it can. The superblock then stays read-only exactly if
 * the driver started so, which a later remount has to know.
 */
static bool change_flags(const char *path, struct mount_info mounted, unsigned long flags)
{
    unsigned long own = (flags & ~(unsigned long)MS_RDONLY) | (mounted.read_only ? MS_RDONLY : 0);
    if (mounted.sync != ((flags & MS_SYNCHRONOUS) != 0) &&
        mount(NULL, path, NULL, MS_REMOUNT | own, NULL) != 0)
        return false;
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | flags, NULL) == 0;
}

bool mountpoint_remount(const struct options *options, struct error *err)
{
    const char *typed = options->mountpoint;
    AUTO_FREE char *path = realpath(typed, NULL);
    if (!path)
        return fail_unreachable(typed, err);
    struct mount_info mounted = mounts_at(path);
    if (!is_kdbfs(mounted))
        return fail_at(err, EINVAL, typed,
                       "kdbfs is not mounted there" REMEDY "leave out 'remount'");
    if (mounted.read_only && !(options->flags & MS_RDONLY))
        return fail_at(err, EROFS, typed,
                       "was mounted read-only, which a remount cannot undo" REMEDY
                       "unmount it, and mount it again with -o rw,userdb=DIR");
    if (!change_flags(path, mounted, options->flags)) {
        error_set_errno(err, typed, "cannot remount");
        if (err->code == EPERM)
            error_remedy(err, "only root can; unmount it and mount it again");
        else if (err->code == EBUSY)
            error_remedy(err, "close the files that are open for writing");
        return false;
    }
    /* No failure, because mount(8) repeats the options of the fstab line. */
    if (options->fixed)
        log_warning("%s: a remount changes only generic flags such as ro and noexec; to change "
                    "%s=, unmount and mount again",
                    typed, options->fixed);
    return true;
}
