#include "source/suggest.h"

#include "base/nearest.h"
#include "base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

#define NAMES_MAX 10000

bool suggest_path(const char *path, struct error *err)
{
    AUTO_FREE char *parent = strdup(path);
    DIR *directory = NULL;
    for (char *slash; parent && !directory && (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        directory = opendir(parent[0] ? parent : "/");
        if (!directory && errno != ENOENT)
            break;
    }
    if (!directory)
        return false;
    const char *missing = path + strlen(parent) + 1, *rest = strchrnul(missing, '/');
    struct nearest nearest = nearest_begin((struct span){missing, (size_t)(rest - missing)});
    char best[NAME_MAX + 1] = "";
    const struct dirent *entry;
    for (size_t i = 0; i < NAMES_MAX && (entry = readdir(directory)); i++) {
        if (entry->d_name[0] != '.' || missing[0] == '.')
            nearest_offer(&nearest, entry->d_name);
        if (nearest.name)
            snprintf(best, sizeof best, "%s", STEAL(nearest.name));
    }
    closedir(directory);
    AUTO_FREE char *meant = best[0] ? text_format("%s/%s%s", parent, best, rest) : NULL;
    nearest.name = meant && access(meant, F_OK) == 0 ? meant : NULL;
    return nearest_suggest(&nearest, "", err);
}
