#include "base/dirlist.h"

#include <dirent.h>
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
