#include "base/directory.h"

#include "base/owner.h"
#include "base/path.h"
#include "base/resolve.h"

#include <fcntl.h>

bool directory_sync_at(int directory_fd)
{
    AUTO_CLOSE int fd = openat(directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A directory that cannot be read cannot be synced, and some filesystems never sync one. */
    return fd < 0 ? errno == EACCES : fsync(fd) == 0 || errno == EINVAL;
}

bool directory_sync(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && directory_sync_at(fd)) || fail_errno_at(err, path, "cannot sync");
}

static int enter(int parent, const char *name, int flags, bool make)
{
    int fd = openat(parent, name, flags);
    if (fd >= 0 || errno != ENOENT || !make)
        return fd;
    AUTO_ACTING(acting);
    bool made = act_as_owner_of(&acting, parent) &&
                (mkdirat(parent, name, 0755) == 0 ? directory_sync_at(parent) : errno == EEXIST);
    return made ? openat(parent, name, flags) : -1;
}

int directory_open(const char *path, bool make, struct error *err)
{
    struct stat status;
    bool root = owner_is_root();
    AUTO_FREE char *names =
        root ? resolve_path(path, FOR_WRITING, &status, err) : allocated(strdup(path), err);
    if (!names)
        return -1;
    int flags = O_PATH | O_DIRECTORY | O_CLOEXEC | (root ? O_NOFOLLOW : 0);
    int fd = open(names[0] == '/' ? "/" : ".", flags);
    for (char *rest = names, *name; fd >= 0 && (name = strtok_r(rest, "/", &rest));) {
        AUTO_CLOSE int parent = fd;
        fd = enter(parent, name, flags, make);
    }
    if (fd < 0)
        error_set_errno(err, path, "cannot %s the directory", make ? "make" : "open");
    return fd;
}

bool directory_make(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = directory_open(path, true, err);
    return fd >= 0;
}

/* Root reads with its own rights only what no user can have hard-linked into the directory. */
static int open_resolved(const char *path, int flags, int mode, enum purpose purpose)
{
    const char *name = *path_base(path) ? path_base(path) : ".";
    AUTO_CLOSE int parent = resolve_open_parent(AT_FDCWD, path);
    struct stat directory, opened = {0}, named;
    if (parent < 0 || fstat(parent, &directory) != 0)
        return -1;
    struct owner user = owner_of_link(&directory, &(struct stat){.st_nlink = 2});
    bool linked = user.uid != 0 && fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISREG(named.st_mode) && named.st_nlink > 1;
    AUTO_ACTING(acting);
    errno = EPERM;
    if (purpose == FOR_WRITING ? linked || !act_as_owner_of(&acting, parent)
                               : linked && !act_as(&acting, user))
        return -1;
    AUTO_CLOSE int fd = openat(parent, name, flags | O_NOFOLLOW, mode);
    if (fd < 0 || user.uid == 0 || acting.active)
        return steal_fd(&fd);
    /* The user may have made a link just before the open, and removed it just after. */
    if (fstat(fd, &opened) == 0 &&
        (!S_ISREG(opened.st_mode) ||
         (opened.st_nlink == 1 && fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
          named.st_ino == opened.st_ino && named.st_nlink == 1)))
        return steal_fd(&fd);
    errno = opened.st_nlink > 1 ? EPERM : ESTALE;
    return -1;
}

int safe_open(const char *path, int flags, int mode)
{
    if (!owner_is_root())
        return open(path, flags, mode);
    enum purpose purpose = flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? FOR_WRITING : FOR_READING;
    int fd = open_resolved(path, flags, mode, purpose);
    if (fd >= 0 || (errno != ENOTDIR && (errno != ELOOP || flags & O_NOFOLLOW)))
        return fd;
    struct error err;
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, purpose, &status, &err);
    if (!real)
        errno = err.code;
    return real ? open_resolved(real, flags, mode, purpose) : -1;
}

int safe_unlink(const char *path)
{
    if (!owner_is_root())
        return unlink(path);
    struct error err = {.code = ENOMEM};
    AUTO_FREE char *parent = path_directory(path);
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, &err) : -1;
    AUTO_ACTING(acting);
    errno = err.code;
    return directory >= 0 && act_as_owner_of(&acting, directory)
               ? unlinkat(directory, path_base(path), 0)
               : -1;
}
