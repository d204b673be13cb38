#include "base/resolve.h"

#include "base/path.h"
#include "base/text.h"

#include <linux/limits.h>
#include <stdio.h>

/* As many as the kernel follows. */
#define LINKS_MAX 40

static char avoided[PATH_MAX];

void resolve_avoid(const char *mountpoint)
{
    if (mountpoint && strcmp(avoided, mountpoint) != 0)
        snprintf(avoided, sizeof avoided, "%s", mountpoint);
}

/* Whether someone other than root decides what the name `path` stands for. */
static bool in_foreign_hands(const char *path, const struct stat *status)
{
    if (geteuid() != 0)
        return false;
    AUTO_FREE char *parent = path_directory(path);
    struct stat directory;
    return status->st_uid != 0 || !parent || lstat(parent, &directory) != 0 ||
           directory.st_uid != 0;
}

static bool look_at(const char *path, struct stat *status, struct error *err)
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

/* Replaces the link at the end of `done` by its target, which goes in front of `rest`. */
static char *follow(struct buffer *done, struct span rest, struct error *err)
{
    char target[PATH_MAX];
    ssize_t size = readlink(done->data, target, sizeof target);
    if (size <= 0) {
        error_set_errno(err, NULL, "cannot read the link %s", done->data);
        return NULL;
    }
    if (target[0] == '/')
        buffer_resize(done, 0);
    drop_last(done);
    return allocated(text_format("%.*s/%s", (int)size, target, rest.data ? rest.data : ""), err);
}

/* `done` holds what is resolved so far, and is empty for the root. */
static bool walk(struct buffer *done, const char *path, enum links links, struct stat *status,
                 struct error *err)
{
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
        if (!buffer_ok(done, err) || !look_at(done->data, status, err))
            return false;
        described = !S_ISLNK(status->st_mode);
        if (described)
            continue;
        if (links == LINKS_TRUSTED && in_foreign_hands(done->data, status))
            return fail(err, EPERM,
                        "root does not follow another user's link, %s" REMEDY
                        "give the path that it leads to, or mount as that user",
                        done->data);
        if (++followed > LINKS_MAX)
            return fail(err, ELOOP, "its links form a loop" REMEDY "repair the link %s",
                        done->data);
        char *next = follow(done, rest, err);
        if (!next)
            return false;
        free(expanded);
        expanded = next;
        rest = span_of(expanded);
    }
    if (done->size == 0)
        buffer_add_text(done, "/");
    return buffer_ok(done, err) && (described || look_at(done->data, status, err));
}

char *resolve_name(const char *directory, const char *name, enum links links, struct stat *status,
                   struct error *err)
{
    const char *start = strcmp(directory, "/") == 0 ? "" : directory;
    AUTO_BUFFER struct buffer done = {0};
    buffer_add_text(&done, start);
    if (walk(&done, name, links, status, err))
        return STEAL(done.data);
    error_prefix(err, "%s%s%s", start, name[0] == '/' ? "" : "/", name);
    return NULL;
}

char *resolve_path(const char *path, enum links links, struct stat *status, struct error *err)
{
    return resolve_name("/", path, links, status, err);
}

bool resolve_check_hard_links(const char *database, struct error *err)
{
    static const char *const suffixes[] = {"", "-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(suffixes) && geteuid() == 0; i++) {
        AUTO_FREE char *path = allocated(text_format("%s%s", database, suffixes[i]), err);
        struct stat status;
        if (!path)
            return false;
        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1 &&
            in_foreign_hands(path, &status))
            return fail_at(err, EPERM, path,
                           "root does not use another user's hard link" REMEDY
                           "replace it by a copy, or mount as that user");
    }
    return true;
}
