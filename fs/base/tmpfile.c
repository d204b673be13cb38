#include "base/tmpfile.h"

#include "base/io.h"
#include "base/lock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#define PARTIALS_MAX 256

/* A temporary name. These are static, so that a signal handler may read them at any moment. */
static struct partial {
    atomic_bool taken, armed;
    pid_t process;
    int directory;
    char name[sizeof TMPFILE_PREFIX TMPFILE_SUFFIX + 16];
} partials[PARTIALS_MAX];

static void delete_partials(int number)
{
    for (size_t i = 0; i < PARTIALS_MAX; i++)
        if (partials[i].armed && partials[i].process == getpid())
            unlinkat(partials[i].directory, partials[i].name, 0);
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGXFSZ};
    const struct sigaction ours = {.sa_handler = delete_partials, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction present;
        if (sigaction(fatal[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            sigaction(fatal[i], &ours, NULL);
    }
}

/* The name is random, since other machines may write to the same directory. */
static bool choose_partial(struct tmpfile *file)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return false;
    for (struct partial *partial = partials; partial < partials + PARTIALS_MAX; partial++) {
        if (atomic_exchange(&partial->taken, true))
            continue;
        partial->process = getpid();
        partial->directory = file->directory;
        snprintf(partial->name, sizeof partial->name, TMPFILE_PREFIX "%016" PRIx64 TMPFILE_SUFFIX,
                 random);
        partial->armed = true;
        file->partial = partial;
        catch_signals();
        return true;
    }
    errno = EMFILE;
    return false;
}

static void forget_partial(struct tmpfile *file)
{
    file->partial->armed = false;
    STEAL(file->partial)->taken = false;
}

bool file_rights_apply(int fd, struct file_rights rights)
{
    /* EINVAL is an id that this user namespace does not know. */
    if (rights.has_group && fchown(fd, (uid_t)-1, rights.group) != 0 && errno != EPERM &&
        errno != EINVAL)
        return false;
    if (rights.mode && fchmod(fd, rights.mode) != 0 && errno != EPERM)
        return false;
    return !rights.owner || geteuid() != 0 || fchown(fd, rights.owner, (gid_t)-1) == 0 ||
           errno == EPERM || errno == EINVAL;
}

struct file_rights file_rights_inherited(int directory)
{
    struct stat status;
    if (geteuid() != 0 || fstat(directory, &status) != 0 || status.st_uid == 0)
        return (struct file_rights){0};
    return (struct file_rights){.has_group = true, .group = status.st_gid, .owner = status.st_uid};
}

bool tmpfile_open(struct tmpfile *file, int at, const char *directory, struct file_rights rights)
{
    lock_check_io();
    file->directory = openat(at, directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file->directory < 0)
        return false;
    mode_t mode = rights.mode ? (rights.mode & 0700) | 0600 : 0666;
    /* Naming an unnamed file needs /proc. */
    if (access("/proc/self/fd", X_OK) == 0)
        file->fd = openat(file->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (file->fd < 0 && choose_partial(file))
        file->fd = openat(file->directory, file->partial->name,
                          O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return file->fd >= 0 && file_rights_apply(file->fd, rights);
}

static bool link_as(const struct tmpfile *file, const char *name)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->fd);
    return linkat(AT_FDCWD, self, file->directory, name, AT_SYMLINK_FOLLOW) == 0;
}

bool tmpfile_commit(struct tmpfile *file, const char *name)
{
    if (!file->partial) {
        if (link_as(file, name))
            return true;
        /* Only a rename replaces a file. */
        if (errno != EEXIST || !choose_partial(file) || !link_as(file, file->partial->name))
            return false;
    }
    /* On a network, close reports a failed write, and shows the bytes to other machines. */
    if (close(steal_fd(&file->fd)) != 0 ||
        renameat(file->directory, file->partial->name, file->directory, name) != 0)
        return false;
    forget_partial(file);
    return true;
}

void tmpfile_close(struct tmpfile *file)
{
    int saved = errno;
    cleanup_close(&file->fd);
    if (file->partial) {
        unlinkat(file->directory, file->partial->name, 0);
        forget_partial(file);
    }
    cleanup_close(&file->directory);
    *file = (struct tmpfile)TMPFILE_NONE;
    errno = saved;
}

int tmpfile_scratch(int at, const char *directory)
{
    AUTO_TMPFILE(file);
    return tmpfile_open(&file, at, directory, (struct file_rights){.mode = 0600})
               ? steal_fd(&file.fd)
               : -1;
}

bool tmpfile_write(int directory, const char *name, struct span bytes)
{
    AUTO_TMPFILE(file);
    return tmpfile_open(&file, directory, ".", file_rights_inherited(directory)) &&
           io_write(file.fd, bytes) && tmpfile_commit(&file, name);
}
