/* The list of kernels that are never to be shared again. */
#include "kdb/commands/compact.h"

#include "base/path.h"

#include <fcntl.h>

#define LIST_NAME "withdrawn"
#define LIST_MAX (16 * MIB)
#define APPEND_TRIES 5

/* Others write to the directory, so the name may be a link or a pipe. */
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool withdrawals_read(struct withdrawals *list, const char *directory, struct error *err)
{
    AUTO_FREE char *file = allocated(path_join(directory, LIST_NAME), err);
    if (!file)
        return false;
    AUTO_CLOSE int fd = open(file, O_RDONLY | OPEN_FLAGS);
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
    vector_sort(&list->paths, by_text);
    return true;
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

/* Sets errno. */
static int open_to_append(const char *file, struct newfile_rights rights)
{
    AUTO_CLOSE int fd = open(file, O_RDWR | O_APPEND | O_CREAT | O_EXCL | OPEN_FLAGS, rights.mode);
    if (fd < 0)
        return errno == EEXIST ? open(file, O_RDWR | O_APPEND | OPEN_FLAGS) : -1;
    if (fchown(fd, (uid_t)-1, rights.group) != 0 && errno != EPERM && errno != EINVAL)
        return -1;
    return fchmod(fd, rights.mode) == 0 || errno == EPERM ? steal_fd(&fd) : -1;
}

static bool append(const char *file, const char *path, struct newfile_rights rights,
                   struct error *err)
{
    AUTO_CLOSE int fd = open_to_append(file, rights);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    char last = '\n';
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0))
        return fail_errno_at(err, file, "cannot write it");
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s%s\n", last == '\n' ? "" : "\n", path);
    return buffer_ok(&line, err) &&
           ((write(fd, line.data, line.size) >= 0 && fsync(fd) == 0 && close(steal_fd(&fd)) == 0) ||
            fail_errno_at(err, file, "cannot write it"));
}

bool withdrawals_add(const char *directory, const char *path, struct newfile_rights rights,
                     struct error *err)
{
    AUTO_FREE char *file = allocated(path_join(directory, LIST_NAME), err);
    if (!file)
        return false;
    /* Appends from two machines can land on each other, so only reading it back is proof. */
    for (unsigned tries = 0; tries < APPEND_TRIES; tries++) {
        AUTO(withdrawals_free) struct withdrawals list = {0};
        if (!withdrawals_read(&list, directory, err))
            return false;
        if (withdrawals_have(&list, path))
            return path_sync_directory(directory, err);
        if (!append(file, path, rights, err))
            return false;
    }
    return fail_at(err, EIO, file, "what was written to it does not stay" REMEDY "try again");
}
