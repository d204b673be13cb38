#include "share/withdrawn.h"

#include "base/directory.h"
#include "base/io.h"
#include "base/path.h"

#include <fcntl.h>

#define LIST_MAX (16 * MIB)
#define APPEND_TRIES 5

/* Others write to the directory, so the name may be a link or a pipe. */
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

bool withdrawals_read(struct withdrawals *list, const struct share_dir *dir, struct error *err)
{
    AUTO_FREE char *file = allocated(path_join(dir->path, WITHDRAWN_FILE), err);
    if (!file)
        return false;
    AUTO_CLOSE int fd = openat(dir->fd, WITHDRAWN_FILE, O_RDONLY | OPEN_FLAGS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == ENOENT || fail_errno_at(err, file, "cannot read it");
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)LIST_MAX)
        return fail_at(err, EINVAL, file, "not a list of paths within the limit of %zu MiB",
                       LIST_MAX / MIB);
    if (!buffer_read_at(&list->text, fd, 0, (size_t)status.st_size))
        return fail_errno_at(err, file, "cannot read it");
    for (size_t at = 0; at < list->text.size; at++) {
        char *line = list->text.data + at;
        at += strcspn(line, "\r\n");
        list->text.data[at] = '\0';
        if (line[0] && !vector_add(&list->paths, line, err))
            return false;
    }
    vector_sort(&list->paths, vector_text_order);
    return true;
}

bool withdrawals_read_in(struct withdrawals *list, const char *directory, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    return share_dir_open(&dir, directory, err) ? withdrawals_read(list, &dir, err)
                                                : err->code == ENOENT;
}

void withdrawals_free(struct withdrawals *list)
{
    vector_free(&list->paths);
    buffer_free(&list->text);
}

static int text_against_item(const void *text, const void *item)
{
    return strcmp(text, *(const char *const *)item);
}

bool withdrawals_have(const struct withdrawals *list, const char *path)
{
    return list->paths.count &&
           bsearch(path, list->paths.items, list->paths.count, sizeof(void *), text_against_item);
}

bool withdrawals_filter(const struct withdrawals *list, struct kernel *kernel, struct vector *kept,
                        struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    kernel_path(kernel, &path);
    return buffer_ok(&path, err) &&
           (withdrawals_have(list, path.data) || vector_add(kept, kernel, err));
}

/* Sets errno. */
static int open_to_append(const struct share_dir *dir)
{
    const int flags = O_RDWR | O_APPEND | OPEN_FLAGS;
    AUTO_CLOSE int fd = openat(dir->fd, WITHDRAWN_FILE, flags | O_CREAT | O_EXCL, dir->rights.mode);
    if (fd >= 0)
        return file_rights_apply(fd, dir->rights) ? steal_fd(&fd) : -1;
    fd = errno == EEXIST ? openat(dir->fd, WITHDRAWN_FILE, flags) : -1;
    if (fd < 0 || geteuid() != 0)
        return steal_fd(&fd);
    /* It may be a hard link to any file of root's, and its maker may have removed it just now. */
    struct stat opened, named;
    errno = EPERM;
    bool alone = fstat(fd, &opened) == 0 &&
                 fstatat(dir->fd, WITHDRAWN_FILE, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
                 named.st_ino == opened.st_ino && named.st_nlink <= 1;
    return alone ? steal_fd(&fd) : -1;
}

static bool append(const struct share_dir *dir, const char *file, const char *path,
                   struct error *err)
{
    AUTO_CLOSE int fd = open_to_append(dir);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    char last = '\n';
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0))
        return fail_errno_at(err, file, "cannot write it");
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s%s\n", last == '\n' ? "" : "\n", path);
    return buffer_ok(&line, err) &&
           ((io_write(fd, buffer_span(&line)) && fsync(fd) == 0 && close(steal_fd(&fd)) == 0) ||
            fail_errno_at(err, file, "cannot write it"));
}

bool withdrawals_add(const struct share_dir *dir, const char *path, struct error *err)
{
    AUTO_FREE char *file = allocated(path_join(dir->path, WITHDRAWN_FILE), err);
    if (!file)
        return false;
    /* Appends from two machines can land on each other, so only reading it back is proof. */
    for (unsigned tries = 0; tries < APPEND_TRIES; tries++) {
        AUTO(withdrawals_free) struct withdrawals list = {0};
        if (!withdrawals_read(&list, dir, err))
            return false;
        if (withdrawals_have(&list, path))
            return directory_sync_at(dir->fd) || fail_errno_at(err, dir->path, "cannot sync");
        if (!append(dir, file, path, err))
            return false;
    }
    return fail_at(err, EIO, file, "what was written to it does not stay" REMEDY "try again");
}
