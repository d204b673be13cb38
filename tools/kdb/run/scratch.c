#include "kdb/run/scratch.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/dirlist.h"
#include "base/filesystem.h"
#include "base/fusermount.h"
#include "base/io.h"
#include "base/path.h"
#include "base/remove.h"
#include "kdb/run/descendants.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <mntent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#define TEMPLATE "kdb-run.XXXXXX"
#define PATTERN "kdb-run.??????"
#define OPEN_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* Made once the lock is held. Without it, a run may be just starting, or take no lock at all. */
#define LOCKED "locked"

#define UNMOUNT_PATIENCE (5 * SECOND)
#define PROBE_PATIENCE SECOND

/* Whether `function` returns true in time, in a child that is given up otherwise. */
static bool succeeds_within(int64_t patience, bool (*function)(const char *), const char *argument)
{
    pid_t pid = fork();
    if (pid == 0) {
        /* If it hangs for good, it must not hold the job's pipes open. */
        io_close_from(STDIN_FILENO);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            if (open("/dev/null", O_RDWR) != fd)
                _exit(EXIT_FAILURE);
        _exit(function(argument) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    int64_t deadline = clock_steady() + patience;
    while (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) {
        if (clock_steady() > deadline) {
            kill(pid, SIGKILL);
            break;
        }
        clock_sleep(MILLISECOND);
    }
    return status == 0;
}

static bool has_no_driver(const char *mountpoint)
{
    struct statfs filesystem;
    return statfs(mountpoint, &filesystem) != 0 && errno == ENOTCONN;
}

void scratch_unmount(const char *path, int fd)
{
    char mountpoint[PATH_MAX];
    /* Unlike stat, this tells a mount point without asking the driver. */
    if (unlinkat(fd, SCRATCH_MOUNTPOINT, AT_REMOVEDIR) == 0 || errno != EBUSY)
        return;
    snprintf(mountpoint, sizeof mountpoint, "/proc/self/fd/%d/" SCRATCH_MOUNTPOINT, fd);
    if (umount2(mountpoint, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return;
    snprintf(mountpoint, sizeof mountpoint, "%s/" SCRATCH_MOUNTPOINT, path);
    succeeds_within(UNMOUNT_PATIENCE, fusermount_unmount, mountpoint);
}

void scratch_clear(const char *path, int fd, uint64_t mark)
{
    scratch_unmount(path, fd);
    if (descendants_find(mark, 0))
        return;
    remove_contents(fd);
    AUTO_CLOSE int parent = openat(fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    unlinkat(parent, path_base(path), AT_REMOVEDIR);
}

/* `mountpoint` is NULL unless the mount table has it. */
static void clear_if_abandoned(const char *path, const char *mountpoint)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH))
        return;
    bool was_locked = fstatat(fd, LOCKED, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if ((!was_locked && !mountpoint) || flock(fd, LOCK_EX | LOCK_NB) != 0 ||
        (!was_locked && !succeeds_within(PROBE_PATIENCE, has_no_driver, mountpoint)))
        return;
    scratch_clear(path, fd, descendants_mark_for(path_base(path)));
}

/* Wherever they are: a scheduler may give each job another TMPDIR. */
static void clear_mounts(void)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector points = {0};
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return;
    for (const struct mntent *entry; (entry = getmntent(table));)
        if (strcmp(entry->mnt_type, "fuse.kdbfs") == 0 &&
            fnmatch("*/" PATTERN "/" SCRATCH_MOUNTPOINT, entry->mnt_dir, 0) == 0)
            vector_adopt(&points, strdup(entry->mnt_dir), &ignored);
    endmntent(table);
    for (size_t i = 0; i < points.count; i++) {
        AUTO_FREE char *path = path_directory(points.items[i]);
        if (path)
            clear_if_abandoned(path, points.items[i]);
    }
}

static void clear_directories(const char *parent)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = open(parent, OPEN_FLAGS);
    dirlist_read(fd, parent, PATTERN, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        if (path)
            clear_if_abandoned(path, NULL);
    }
}

static char *make_in(const char *parent, int *fd, struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(parent, TEMPLATE), err);
    if (!path)
        return NULL;
    bool made = mkdtemp(path) != NULL;
    AUTO_CLOSE int directory = made ? open(path, OPEN_FLAGS) : -1;
    struct stat status;
    if (directory < 0 || fstat(directory, &status) != 0) {
        error_set_errno(err, parent, "cannot make a temporary directory");
        if (made)
            rmdir(path);
        return NULL;
    }
    /* The owner of the parent can swap it for another. */
    if (geteuid() == 0 && status.st_uid != 0)
        return fail_null_at(err, EPERM, path, "the new directory is another user's");
    if (flock(directory, LOCK_EX | LOCK_NB) == 0)
        mknodat(directory, LOCKED, S_IFREG | 0600, 0);
    *fd = steal_fd(&directory);
    return STEAL(path);
}

char *scratch_make(const char *spare, int *fd, struct error *err)
{
    const char *const parents[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm", spare};
    struct error later;
    refuse(err, ENOENT);
    clear_mounts();
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        AUTO_FREE char *parent = parents[i] ? realpath(parents[i], NULL) : NULL;
        if (!parent || strpbrk(parent, " :$") || filesystem_network_kind(parent))
            continue;
        clear_directories(parent);
        char *path = make_in(parent, fd, error_has_reason(err) ? &later : err);
        if (path)
            return path;
    }
    if (!error_has_reason(err))
        error_set(err, ENOENT, NULL, "there is no temporary directory");
    error_remedy(err, "set TMPDIR to a local directory with no space, ':' or '$' in its path");
    return NULL;
}
