#include "base/path.h"

#include "base/text.h"

#include <strings.h>

char *path_join(const char *directory, const char *name)
{
    return text_format("%s%s%s", directory, span_ends(span_of(directory), "/") ? "" : "/", name);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
}

char *path_absolute(const char *path)
{
    AUTO_BUFFER struct buffer out = {0};
    if (!path[0]) {
        errno = ENOENT;
        return NULL;
    }
    if (path[0] != '/') {
        AUTO_FREE char *here = getcwd(NULL, 0);
        if (!here)
            return NULL;
        buffer_add_text(&out, here[1] ? here : "");
    }
    /* The working directory has no links in it, so a leading ".." is safe to fold. */
    bool leading = true;
    for (struct span rest = span_of(path); rest.data && !out.failed;) {
        struct span part = span_split(&rest, '/');
        if (part.size == 0 || span_is(part, "."))
            continue;
        leading = leading && span_is(part, "..");
        if (!leading) {
            buffer_add_text(&out, "/");
            buffer_add(&out, part);
        } else if (out.size) {
            buffer_resize(&out, (size_t)(path_base(out.data) - out.data) - 1);
        }
    }
    if (out.size == 0)
        buffer_add_text(&out, "/");
    errno = ENOMEM;
    return out.failed ? NULL : STEAL(out.data);
}

bool path_is_under(const char *path, const char *directory)
{
    if (!directory)
        return false;
    size_t size = strlen(directory);
    while (size && directory[size - 1] == '/')
        size--;
    return strncmp(path, directory, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

bool path_is_in(const char *path, const char *directory)
{
    return path_is_under(path, directory) && path_base(path) == path + strlen(directory) + 1;
}

bool path_has_extension(const char *path, const char *extension)
{
    size_t size = strlen(path), tail = strlen(extension);
    return size >= tail && strcasecmp(path + size - tail, extension) == 0;
}
