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

bool suggest_source(struct source_spec *spec, const char *text, struct error *err)
{
    if (!source_spec_parse(spec, text, err))
        return false;
    bool is_list = true;
    for (size_t i = 0; spec->count > 1 && i < spec->count; i++)
        is_list &= spec->parts[i].kind != SOURCE_PATH || access(spec->parts[i].path, F_OK) == 0;
    if (is_list || access(text, F_OK) != 0)
        return true;
    source_spec_free(spec);
    *spec = (struct source_spec){0};
    return source_spec_add(spec, SOURCE_PATH, text, err);
}
