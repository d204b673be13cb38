#include "miopen/places.h"

#include "base/account.h"
#include "base/path.h"
#include "base/text.h"

#include <glob.h>

const char *places_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

char *places_home(void)
{
    const char *home = places_variable("HOME");
    home = home ? home : account_own_home();
    return home ? path_absolute(home) : NULL;
}

/* One part of the path at a time, or each choice in later braces would read these again. */
static void match_below(struct span prefix, const char *pattern, char **best)
{
    size_t size = 0;
    for (int depth = 0; pattern[size] && (size == 0 || depth || pattern[size] != '/'); size++)
        depth += (pattern[size] == '{') - (pattern[size] == '}');
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < prefix.size; i++)
        buffer_printf(&text, "%s%c", strchr("*?[]{},\\", prefix.data[i]) ? "\\" : "",
                      prefix.data[i]);
    buffer_add(&text, (struct span){pattern, size});
    AUTO(globfree) glob_t matches = {0};
    if (text.failed || glob(text.data, GLOB_BRACE | GLOB_NOSORT, NULL, &matches) != 0)
        return;
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        if (pattern[size]) {
            match_below(span_of(path), pattern + size, best);
        } else if (!*best || strverscmp(path, *best) > 0) {
            free(*best);
            *best = strdup(path);
        }
    }
}

char *places_match(struct span prefix, const char *pattern)
{
    AUTO_FREE char *best = NULL;
    match_below(prefix, pattern, &best);
    return best ? path_absolute(best) : NULL;
}

char *places_match_in(const char *name, const char *pattern)
{
    const char *value = places_variable(name);
    char *found = NULL;
    for (struct span rest = value ? span_of(value) : (struct span){0}; rest.data && !found;) {
        struct span prefix = span_split(&rest, ':');
        if (span_ends(prefix, "/bin") && strcmp(name, "PATH") == 0)
            prefix.size -= strlen("/bin");
        found = prefix.size ? places_match(prefix, pattern) : NULL;
    }
    return found;
}
