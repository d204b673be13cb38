#include "export/plain.h"

#include "base/span.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

static bool descend(struct placement *placement, struct span part, struct error *err)
{
    AUTO_FREE char *name = allocated(strndup(part.data, part.size), err);
    if (!name)
        return false;
    AUTO_CLOSE int parent = steal_fd(&placement->directory);
    if (mkdirat(parent, name, 0777) != 0 && errno != EEXIST)
        return fail_errno(err, "cannot make '%s'", name);
    placement->directory = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (placement->directory < 0 && (errno == ENOTDIR || errno == ELOOP))
        return fail(err, ENOTDIR, "'%s' is a link or a file, where a directory must be", name);
    return placement->directory >= 0 || fail_errno(err, "cannot enter '%s'", name);
}

/* A signal that ended the program from here on would leave the name behind. */
static void choose_temporary(struct placement *placement)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &placement->signals);
    uint64_t number = 0;
    if (getrandom(&number, sizeof number, 0) < 0)
        number = (uint64_t)getpid();
    snprintf(placement->temporary, sizeof placement->temporary, ".kdb-%016" PRIx64, number);
}

bool place_begin(struct placement *placement, int top, const char *path, struct error *err)
{
    placement->directory = fcntl(top, F_DUPFD_CLOEXEC, 0);
    for (struct span rest = span_of(path); rest.data;) {
        struct span part = span_split(&rest, '/');
        if (!part.size || span_is(part, ".") || span_is(part, ".."))
            return fail(err, EINVAL, "the path would lead out of the directory");
        placement->name = part.data;
        if (rest.data && !descend(placement, part, err))
            return false;
    }
    /* A file with no name vanishes even after SIGKILL. Naming it later needs /proc. */
    if (access("/proc/self/fd", X_OK) == 0)
        placement->fd = openat(placement->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (placement->fd >= 0)
        return true;
    choose_temporary(placement);
    placement->fd = openat(placement->directory, placement->temporary,
                           O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return placement->fd >= 0 || fail_errno(err, "cannot make it");
}

static bool link_as(const struct placement *placement, const char *name)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", placement->fd);
    return linkat(AT_FDCWD, self, placement->directory, name, AT_SYMLINK_FOLLOW) == 0;
}

bool place_finish(struct placement *placement, struct error *err)
{
    if (!placement->temporary[0]) {
        if (link_as(placement, placement->name))
            return true;
        choose_temporary(placement);
        if (!link_as(placement, placement->temporary))
            return fail_errno(err, "cannot name it");
    }
    /* A network filesystem reports a failed write only at close. */
    return (close(steal_fd(&placement->fd)) == 0 &&
            renameat(placement->directory, placement->temporary, placement->directory,
                     placement->name) == 0) ||
           fail_errno(err, "cannot put it in place");
}

void place_close(struct placement *placement)
{
    cleanup_close(&placement->fd);
    if (placement->temporary[0]) {
        unlinkat(placement->directory, placement->temporary, 0);
        pthread_sigmask(SIG_SETMASK, &placement->signals, NULL);
    }
    cleanup_close(&placement->directory);
}
