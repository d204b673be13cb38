#include "base/dirlist.h"

#include "base/cleanup.h"
#include "base/stamp.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

bool dirlist_read(int directory, const char *path, const char *pattern, struct vector *names,
                  struct error *err)
{
    struct dirent **entries;
    int count = scandirat(directory, ".", &entries, NULL, by_name);
    if (count < 0)
        return fail_errno_at(err, path, "cannot list the directory");
    bool listed = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (listed && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            fnmatch(pattern, name, 0) == 0)
            listed = vector_adopt(names, strdup(name), err);
        free(entries[i]);
    }
    free(entries);
    return listed;
}

/* Opening it makes an NFS client ask the server. */
static bool look_at(int directory, const char *path, struct stat *status, struct error *err)
{
    AUTO_CLOSE int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && fstat(fd, status) == 0) ||
           fail_errno_at(err, path, "cannot list the directory");
}

bool dirlist_read_stable(int directory, const char *path, const char *pattern, unsigned tries,
                         struct vector *names, struct stat *status, struct error *err)
{
    struct stat now;
    if (!look_at(directory, path, &now, err))
        return false;
    while (tries--) {
        *status = now;
        vector_free_items(names);
        if (!dirlist_read(directory, path, pattern, names, err) ||
            !look_at(directory, path, &now, err))
            return false;
        const struct stamp before = stamp_of(status), after = stamp_of(&now);
        if (before.mtime == after.mtime && before.ctime == after.ctime)
            return true;
    }
    return fail_at(err, EAGAIN, path, "other programs keep changing it" REMEDY "try again");
}
