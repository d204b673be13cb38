#include "base/remove.h"

#include "base/cleanup.h"
#include "base/dirlist.h"

#include <fcntl.h>

#define OPEN_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define DEPTH_MAX 16

static uint64_t size_below(int directory, const char *name, const struct stat *above, int depth)
{
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        (above && status.st_dev != above->st_dev))
        return 0;
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int inner = depth < DEPTH_MAX ? openat(directory, name, OPEN_FLAGS) : -1;
    dirlist_read(inner, NULL, "*", &names, &ignored);
    uint64_t size = 0;
    for (size_t i = 0; i < names.count; i++)
        size += size_below(inner, names.items[i], &status, depth + 1);
    return size;
}

uint64_t size_of_tree(int directory, const char *name)
{
    return size_below(directory, name, NULL, 0);
}

/* Enters only directories that are refused for not being empty: a mount point is EBUSY. */
void remove_tree(int directory, const char *name)
{
    if (unlinkat(directory, name, 0) == 0 || unlinkat(directory, name, AT_REMOVEDIR) == 0 ||
        errno != ENOTEMPTY)
        return;
    AUTO_CLOSE int inner = openat(directory, name, OPEN_FLAGS);
    remove_contents(inner);
    unlinkat(directory, name, AT_REMOVEDIR);
}

void remove_contents(int directory)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    dirlist_read(directory, NULL, "*", &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        remove_tree(directory, names.items[i]);
}
