#include "base/resolve.h"

#include "base/owner.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#if defined(SYS_openat2) && __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#endif

/* As many as the kernel follows. */
#define LINKS_MAX 40

#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif

struct path_walk {
    struct buffer done; /* what is resolved so far; empty for the root directory */
    struct owner user;  /* who could have planted a link on the way */
    char *link;         /* the first such link */
};

static char avoided[PATH_MAX];

void resolve_avoid(const char *mountpoint)
{
    if (mountpoint && strcmp(avoided, mountpoint) != 0)
        snprintf(avoided, sizeof avoided, "%s", mountpoint);
}

int resolve_open_parent(int at, const char *path)
{
#ifdef RESOLVE_NO_SYMLINKS
    /* One call in the place of two for each step. The walk serves older kernels, and failures. */
    char whole[PATH_MAX];
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int size = snprintf(whole, sizeof whole, "%.*s", (int)(path_base(path) - path), path);
    long direct = size < PATH_MAX ? syscall(SYS_openat2, at, whole, &how, sizeof how) : -1;
    if (direct >= 0)
        return (int)direct;
#endif
    int fd = openat(at, path[0] == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *slash; fd >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        if (slash == path)
            continue;
        char name[NAME_MAX + 2];
        snprintf(name, sizeof name, "%.*s", (int)(slash - path), path);
        AUTO_CLOSE int parent = fd;
        fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd;
}

bool resolve_permits(int at, const char *path, int rights)
{
    /* Before 2.33, glibc's faccessat takes the real ids unless the program is set-uid. */
    return syscall(SYS_faccessat2, at, path, rights, AT_EACCESS) == 0 ||
           ((errno == ENOSYS || errno == EPERM) && faccessat(at, path, rights, AT_EACCESS) == 0);
}

static bool get_status(const char *path, struct stat *status, struct error *err)
{
    if (avoided[0] && path_is_under(path, avoided))
        return fail(err, EDEADLK,
                    "is at or under the mount point %s, which the mount hides" REMEDY
                    "mount on another directory",
                    avoided);
    if (lstat(path, status) == 0)
        return true;
    *status = (struct stat){0};
    if (errno == ENOENT || errno == ENOTDIR)
        return true;
    if (errno == EACCES)
        return fail(err, EACCES,
                    "permission denied on the way to it" REMEDY
                    "get search (x) permission on the directories above it");
    return fail_errno(err, "cannot look it up");
}

static void drop_last(struct buffer *done)
{
    if (done->size)
        buffer_resize(done, (size_t)(path_base(done->data) - done->data) - 1);
}

static bool refuse_link(const char *link, struct error *err)
{
    return fail(err, EPERM,
                "root does not follow another user's link, %s" REMEDY
                "give the path that it leads to, or mount as that user",
                link);
}

/* By descriptor, so that the target and the owner are those of one and the same link. */
static bool read_link(struct path_walk *walk, char target[static PATH_MAX], struct error *err)
{
    const char *path = walk->done.data;
    AUTO_CLOSE int parent = resolve_open_parent(AT_FDCWD, path);
    AUTO_CLOSE int fd =
        parent < 0 ? -1 : openat(parent, path_base(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : readlinkat(fd, "", target, PATH_MAX - 1);
    struct stat directory, link;
    if (size <= 0 || fstat(parent, &directory) != 0 || fstat(fd, &link) != 0)
        return fail_errno(err, "cannot read the link %s", path);
    target[size] = '\0';
    struct owner user = owner_of_link(&directory, &link);
    if (user.uid == 0 || user.uid == walk->user.uid)
        return true;
    if (walk->link)
        return refuse_link(path, err);
    walk->user = user;
    return (walk->link = allocated(strdup(path), err)) != NULL;
}

static bool walk_path(struct path_walk *walk, const char *path, struct stat *status,
                      struct error *err)
{
    struct buffer *done = &walk->done;
    AUTO_FREE char *expanded = NULL;
    unsigned followed = 0;
    bool described = false;
    for (struct span rest = span_of(path); rest.data;) {
        struct span part = span_split(&rest, '/');
        if (part.size == 0 || span_is(part, "."))
            continue;
        described = false;
        if (span_is(part, "..")) {
            drop_last(done);
            continue;
        }
        buffer_add_text(done, "/");
        buffer_add(done, part);
        if (!buffer_ok(done, err) || !get_status(done->data, status, err))
            return false;
        described = !S_ISLNK(status->st_mode);
        if (described)
            continue;
        if (++followed > LINKS_MAX)
            return fail(err, ELOOP, "its links form a loop" REMEDY "repair the link %s",
                        done->data);
        char target[PATH_MAX];
        if (!read_link(walk, target, err))
            return false;
        if (target[0] == '/')
            buffer_resize(done, 0);
        drop_last(done);
        char *next = allocated(text_format("%s/%s", target, rest.data ? rest.data : ""), err);
        if (!next)
            return false;
        free(expanded);
        expanded = next;
        rest = span_of(expanded);
    }
    if (done->size == 0)
        buffer_add_text(done, "/");
    return buffer_ok(done, err) && (described || get_status(done->data, status, err));
}

/* Without opening it, since closing a database would drop this process's locks on it. */
static bool can_read(struct owner user, int parent, const char *name, const struct stat *status)
{
    AUTO_ACTING(acting);
    if (!act_as(&acting, user))
        return false;
    /* Before Linux 5.8 no call tests the rights that act_as gives, so go by the mode. */
    return syscall(SYS_faccessat2, parent, name, R_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0 ||
           errno == ENOENT ||
           ((errno == ENOSYS || errno == EPERM) &&
            (!status->st_mode || status->st_uid == user.uid || status->st_mode & S_IROTH));
}

/*
 * The user must be able to reach the target too: from "/", or from a directory of theirs that holds
 * both it and the link, as when a container has their files under /root.
 */
static bool may_read_target(const struct path_walk *walk, const struct stat *status)
{
    const char *path = walk->done.data, *name = *path_base(path) ? path_base(path) : ".";
    size_t common = 0;
    for (size_t i = 0; path[i] && path[i] == walk->link[i]; i++)
        common = path[i] == '/' ? i + 1 : common;
    AUTO_FREE char *above = strndup(path, common);
    AUTO_CLOSE int start = above ? resolve_open_parent(AT_FDCWD, above) : -1;
    struct stat directory;
    bool theirs = start >= 0 && fstat(start, &directory) == 0 && directory.st_uid == walk->user.uid;
    AUTO_ACTING(acting);
    if (!act_as(&acting, walk->user))
        return false;
    AUTO_CLOSE int parent = resolve_open_parent(start, theirs ? path + common : path);
    return parent < 0 ? errno == ENOENT : can_read(walk->user, parent, name, status);
}

/* Root writes with the rights of the nearest directory's owner, who must be the link's. */
static bool may_write_target(const struct path_walk *walk)
{
    char path[PATH_MAX + 1];
    snprintf(path, sizeof path, "%s/", walk->done.data);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        slash[1] = '\0';
        AUTO_CLOSE int fd = resolve_open_parent(AT_FDCWD, path);
        struct stat directory;
        if (fd >= 0)
            return fstat(fd, &directory) == 0 && directory.st_uid == walk->user.uid;
    }
    return false;
}

static bool check_hard_link(const char *path, enum purpose purpose, const struct stat *status,
                            struct error *err)
{
    if (!S_ISREG(status->st_mode) || status->st_nlink < 2 || !owner_is_root())
        return true;
    AUTO_CLOSE int parent = resolve_open_parent(AT_FDCWD, path);
    struct stat directory;
    if (parent < 0 || fstat(parent, &directory) != 0)
        return fail_errno(err, "cannot look it up");
    struct owner user = owner_of_link(&directory, status);
    return user.uid == 0 ||
           (purpose == FOR_READING && can_read(user, parent, path_base(path), status)) ||
           fail(err, EPERM,
                "root does not use another user's hard link" REMEDY
                "replace it by a copy, or mount as that user");
}

static void walk_free(struct path_walk *walk)
{
    buffer_free(&walk->done);
    free(walk->link);
}

char *resolve_name(const char *directory, const char *name, enum purpose purpose,
                   struct stat *status, struct error *err)
{
    AUTO(walk_free) struct path_walk walk = {0};
    buffer_add_text(&walk.done, strcmp(directory, "/") == 0 ? "" : directory);
    if (walk_path(&walk, name, status, err) &&
        (!walk.link ||
         (purpose == FOR_READING ? may_read_target(&walk, status) : may_write_target(&walk)) ||
         refuse_link(walk.link, err)) &&
        check_hard_link(walk.done.data, purpose, status, err))
        return STEAL(walk.done.data);
    AUTO_FREE char *path = path_join(directory, name + (name[0] == '/'));
    error_at(err, path ? path : name);
    return NULL;
}

char *resolve_path(const char *path, enum purpose purpose, struct stat *status, struct error *err)
{
    AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    if (here || path[0] == '/')
        return resolve_name(here ? here : "/", path, purpose, status, err);
    error_set_errno(err, path, "cannot tell the working directory");
    return NULL;
}

bool resolve_check_sidecars(const char *database, struct error *err)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(suffixes) && geteuid() == 0; i++) {
        AUTO_FREE char *path = allocated(text_format("%s%s", database, suffixes[i]), err);
        struct stat status;
        if (!path)
            return false;
        if (lstat(path, &status) == 0 && !check_hard_link(path, FOR_WRITING, &status, err)) {
            error_at(err, path);
            return false;
        }
    }
    return true;
}
