#include "share/share_dir.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/io.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>

#define FILES_MIN 16 /* fewer are not worth folding */
#define TURN 8
#define PARTIAL_LIFE (SECOND * 24 * 60 * 60)

/* Never writable for everyone, whatever the directory allows. */
static struct file_rights rights_in(const struct stat *directory, mode_t mode)
{
    return (struct file_rights){.mode = (mode & 0064) | 0600,
                                .has_group = true,
                                .group = directory->st_gid,
                                .owner = directory->st_uid};
}

/* Only a link that root refuses needs more words than errno's. */
static int open_directory(const char *path, struct error *err)
{
    int fd = directory_open(path, false, err);
    if (fd < 0 && !resolve_refused(err))
        error_set(err, err->code, path, "%s", strerror(err->code));
    return fd;
}

bool share_dir_open(struct share_dir *dir, const char *path, struct error *err)
{
    struct stat status;
    dir->path = resolve_path(path, FOR_WRITING, &status, err);
    dir->fd = dir->path ? open_directory(dir->path, err) : -1;
    if (dir->fd < 0 || fstat(dir->fd, &status) != 0)
        return dir->fd >= 0 && fail_on_path(err, path);
    dir->rights = rights_in(&status, status.st_mode);
    dir->is_sticky = (status.st_mode & S_ISVTX) && status.st_uid != geteuid();
    return true;
}

/* Gives the directory that we made its group and mode, as far as we may. */
static bool set_rights(const struct share_dir *dir, mode_t mode, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_on_path(err, dir->path);
    if (fchown(fd, (uid_t)-1, dir->rights.group) != 0 && status.st_gid != dir->rights.group)
        mode &= ~(mode_t)S_IWGRP;
    return (status.st_mode & ALLPERMS) == mode || fchmod(fd, mode) == 0 || errno == EPERM ||
           fail_errno_at(err, dir->path, "cannot set its mode");
}

bool share_dir_make(struct share_dir *dir, const char *path, struct error *err)
{
    dir->path = allocated(strdup(path), err);
    AUTO_FREE char *above = dir->path ? allocated(path_directory(path), err) : NULL;
    AUTO_CLOSE int parent = above ? open_directory(above, err) : -1;
    AUTO_ACTING(acting);
    struct stat top;
    if (parent < 0 || fstat(parent, &top) != 0 || !act_as_owner_of(&acting, parent))
        return parent >= 0 && fail_on_path(err, above);
    mode_t mode = S_IRWXU | (top.st_mode & (S_ISGID | S_ISVTX | S_IRWXG | S_IROTH | S_IXOTH));
    /* The right to write is for DIR's group, and must not pass to another. */
    bool gets_group = (top.st_mode & S_ISGID) || getegid() == top.st_gid;
    if (!gets_group && geteuid() != 0 && !group_member(top.st_gid))
        mode &= ~(mode_t)S_IWGRP;
    dir->rights = rights_in(&top, mode);
    mode_t mask = umask(0);
    bool made = mkdirat(parent, path_base(path), gets_group ? mode : mode & ~(mode_t)S_IWGRP) == 0;
    umask(mask);
    if (!made && errno != EEXIST)
        return fail_errno_at(err, path, "cannot make the directory");
    if (!made) {
        acting_end(&acting);
        dir->fd = open_directory(path, err);
        return dir->fd >= 0;
    }
    dir->fd = openat(parent, path_base(path), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir->fd < 0)
        return fail_on_path(err, path);
    return set_rights(dir, mode, err) &&
           (directory_sync_at(parent) || fail_errno_at(err, above, "cannot sync"));
}

void share_dir_close(struct share_dir *dir)
{
    cleanup_close(&dir->fd);
    free(dir->path);
}

bool share_probe(const char *top, const char *identity, char real[static PATH_MAX],
                 struct error *err)
{
    AUTO_CLOSE int fd = open_directory(top, err);
    if (fd < 0 || !realpath(top, real)) {
        real[0] = '\0';
        return fd < 0 ? err->code == ENOTDIR && fail_at(err, ENOTDIR, top, "not a directory")
                      : fail_on_path(err, top);
    }
    AUTO_FREE char *path = allocated(path_join(top, identity), err);
    AUTO_CLOSE int inside = path ? open_directory(path, err) : -1;
    return inside < 0 ? err->code == ENOENT
                      : faccessat(inside, ".", R_OK | X_OK, 0) == 0 || fail_on_path(err, path);
}

bool share_list_identities(const char *top, struct vector *paths, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(vector_free_items) struct vector names = {0};
    if (!share_dir_open(&dir, top, err)) {
        errno = err->code;
        return !resolve_refused(err) && fail_errno_at(err, top, "cannot list the directory");
    }
    if (!dirlist_read(dir.fd, top, "[!.]*", &names, err) ||
        !dirlist_read(dir.fd, top, SHARE_ROCFFT_DIRECTORY, &names, err) ||
        !vector_adopt(paths, strdup(top), err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        struct stat status;
        if (strcmp(name, "lost+found") != 0 && !path_has_extension(name, ".kdbz") &&
            fstatat(dir.fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
            !vector_adopt(paths, path_join(top, name), err))
            return false;
    }
    return true;
}

/* The digits start with the microsecond of `now`, so that a host's files sort as they were made. */
static char *name_file(const struct share_dir *dir, const char *start, int64_t now,
                       const char *extension, struct error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0) {
        error_set_errno(err, dir->path, "cannot name a file");
        return NULL;
    }
    uint64_t digits = (uint64_t)(now % SECOND / 1000) << 44 | random >> 20;
    return allocated(
        start ? text_format("%s/%s%016" PRIx64 "%s", dir->path, start, digits, extension) : NULL,
        err);
}

char *share_dir_name(const struct share_dir *dir, const char *folded, const char *extension,
                     struct error *err)
{
    char rank[32] = "", host[HOST_NAME_MAX + 1] = "";
    struct tm date;
    int64_t now = clock_wall();
    /* Folded packs come first, the newest of them on top; then published ones, the oldest on top.
     */
    if (folded)
        snprintf(rank, sizeof rank, "0-%016" PRIx64, UINT64_MAX - (uint64_t)now);
    else if (gmtime_r(&(time_t){now / SECOND}, &date))
        strftime(rank, sizeof rank, "%Y%m%dT%H%M%SZ", &date);
    gethostname(host, sizeof host - 1);
    for (char *at = host; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    AUTO_FREE char *start = text_format("%s-%s-", rank, folded ? folded : host);
    return name_file(dir, start, now, extension, err);
}

struct span share_dir_stem(const char *name)
{
    return (struct span){name, strcspn(name, "+.")};
}

char *share_dir_name_for(const struct share_dir *dir, const char *first, struct error *err)
{
    AUTO_FREE char *start = text_format("%.*s+", SPAN_BRIEF(share_dir_stem(first)));
    return name_file(dir, start, clock_wall(), ".kdbz", err);
}

bool share_dir_write(const struct share_dir *dir, const char *path, struct span bytes, bool durable,
                     struct error *err)
{
    AUTO_TMPFILE(file);
    struct file_rights rights = dir->rights;
    rights.mode &= (mode_t)~S_IWGRP;
    return (tmpfile_open(&file, dir->fd, ".", rights) && io_write(file.fd, bytes) &&
            (!durable || fsync(file.fd) == 0) && tmpfile_commit(&file, path_base(path)) &&
            (!durable || directory_sync_at(file.directory))) ||
           fail_errno_at(err, path, "cannot write it");
}

bool share_dir_elects(const struct vector *names, const char *own, size_t *index)
{
    for (*index = names->count; *index && names->count >= FILES_MIN;) {
        size_t place = (*index)--;
        if (!span_equal(share_dir_stem(names->items[*index]), share_dir_stem(own)))
            continue;
        /* After a burst, whoever comes last clears up. Names given by hand may follow theirs. */
        bool is_last = place == names->count || !isdigit(*(unsigned char *)names->items[place]);
        return place % TURN == 0 || (is_last && place > SHARE_CROWDED);
    }
    return false;
}

bool share_dir_may_delete(const struct share_dir *dir, const char *name, struct stat *status)
{
    return fstatat(dir->fd, name, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode) &&
           (!dir->is_sticky || status->st_uid == geteuid() || owner_is_root());
}

void share_dir_touch(const struct share_dir *dir)
{
    utimensat(dir->fd, ".", NULL, 0);
}

bool share_dir_sweep(const struct share_dir *dir, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    if (!dirlist_read(dir->fd, dir->path, TMPFILE_PREFIX "*" TMPFILE_SUFFIX, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        struct stat status;
        if (fstatat(dir->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            clock_from_timespec(status.st_mtim) < clock_wall() - PARTIAL_LIFE &&
            unlinkat(dir->fd, name, 0) != 0 && errno != ENOENT)
            log_warning("%s/%s: cannot delete it: %s", dir->path, name, strerror(errno));
    }
    return true;
}
