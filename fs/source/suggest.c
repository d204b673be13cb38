#include "source/suggest.h"

#include "base/buffer.h"
#include "base/nearest.h"
#include "base/text.h"

#include <dirent.h>
#include <glob.h>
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

/* The one existing path that is printed as `text`, or NULL. */
static char *find_printed(const char *text)
{
    if (access(text, F_OK) == 0)
        return strdup(text);
    if (!strstr(text, TEXT_REPLACEMENT))
        return NULL;
    AUTO_BUFFER struct buffer pattern = {0};
    for (struct span rest = span_of(text); rest.size;) {
        bool is_stray = span_starts(rest, TEXT_REPLACEMENT);
        buffer_add_text(&pattern, is_stray                        ? "[\x80-\xff]"
                                  : strchr("\\*?[", rest.data[0]) ? "\\"
                                                                  : "");
        buffer_add(&pattern, span_head(rest, !is_stray));
        rest = span_skip(rest, is_stray ? strlen(TEXT_REPLACEMENT) : 1);
    }
    glob_t found = {0};
    bool is_one =
        !pattern.failed && glob(pattern.data, 0, NULL, &found) == 0 && found.gl_pathc == 1;
    char *path = is_one ? strdup(found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

bool suggest_source(struct source_spec *spec, const char *text, struct error *err)
{
    if (!source_spec_parse(spec, text, err))
        return false;
    bool is_list = true;
    for (size_t i = 0; i < spec->count; i++)
        is_list &= spec->parts[i].kind != SOURCE_PATH || access(spec->parts[i].path, F_OK) == 0;
    AUTO_FREE char *path = is_list ? NULL : find_printed(text);
    if (!path)
        return true;
    source_spec_free(spec);
    return source_spec_add(spec, SOURCE_PATH, path, err);
}
