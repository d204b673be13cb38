#include "miopen/places.h"

#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

#include <glob.h>
#include <pwd.h>
#include <stdio.h>

#define DB "/share/miopen/db/"
#define ROCM_LAYOUTS "{,/miopen}" DB
#define WHEEL_LAYOUTS "/lib{,64}/python3*/{site,dist}-packages/torch" DB

const char *places_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

char *places_home(void)
{
    const char *home = places_variable("HOME");
    if (home)
        return path_absolute(home);
    char strings[16384];
    struct passwd entry, *found = NULL;
    getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found);
    return found && found->pw_dir[0] == '/' ? path_absolute(found->pw_dir) : NULL;
}

void places_free(struct places *places)
{
    free(STEAL(places->system));
    free(STEAL(places->user));
}

char *places_match(struct span prefix, const char *pattern)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < prefix.size; i++)
        buffer_printf(&text, "%s%c", strchr("*?[]{},\\", prefix.data[i]) ? "\\" : "",
                      prefix.data[i]);
    buffer_printf(&text, "%s", pattern);
    AUTO(globfree) glob_t matches = {0};
    if (text.failed || glob(text.data, GLOB_BRACE | GLOB_NOSORT, NULL, &matches) != 0)
        return NULL;
    const char *best = matches.gl_pathv[0];
    for (size_t i = 1; i < matches.gl_pathc; i++)
        if (strverscmp(matches.gl_pathv[i], best) > 0)
            best = matches.gl_pathv[i];
    return path_absolute(best);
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

/* A wheel in the active Python environment comes first, since it never looks in ROCm's tree. */
char *places_installation(const char *root, const char *home)
{
    static const struct {
        const char *variable; /* NULL for the root directory */
        const char *pattern;
    } searches[] = {
        {"PYTHONPATH", "/torch" DB},
        {"VIRTUAL_ENV", WHEEL_LAYOUTS},
        {"CONDA_PREFIX", WHEEL_LAYOUTS},
        {"ROCM_PATH", ROCM_LAYOUTS},
        {NULL, "/opt/rocm" DB},
        {NULL, "/opt/rocm/miopen" DB},
        {NULL, "/opt/rocm-*" ROCM_LAYOUTS},
        {"PATH", WHEEL_LAYOUTS},
        {NULL, "/{usr/local,usr,opt/conda,opt/venv}" WHEEL_LAYOUTS},
        {NULL, "/usr{/local,}" DB},
    };
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(searches) && !found; i++)
        found = searches[i].variable ? places_match_in(searches[i].variable, searches[i].pattern)
                                     : places_match(span_of(root), searches[i].pattern);
    return found || !home ? found : places_match(span_of(home), "/.local" WHEEL_LAYOUTS);
}

/* The name of the installation's version directory, if its headers are installed. */
static char *read_version(const char *system)
{
    static const char *const macros[] = {"MAJOR", "MINOR", "PATCH", "TWEAK"};
    AUTO_FREE char *path = text_format("%s/../../../include/miopen/version.h", system);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return NULL;
    char parts[COUNT_OF(macros)][64] = {""};
    char line[256];
    while (fgets(line, sizeof line, file)) {
        char macro[8] = "", value[sizeof parts[0]] = "";
        if (sscanf(line, "#define MIOPEN_VERSION_%7s %63[0-9A-Za-z._+-]", macro, value) < 1)
            continue;
        for (size_t i = 0; i < COUNT_OF(macros); i++)
            if (strcmp(macro, macros[i]) == 0)
                memcpy(parts[i], value, sizeof value);
    }
    fclose(file);
    bool complete = parts[0][0] && parts[1][0] && parts[2][0];
    return complete ? text_format("%s.%s.%s.%s", parts[0], parts[1], parts[2], parts[3]) : NULL;
}

static char *find_user(const char *home, const char *installation)
{
    const char *temporary = places_variable("TMPDIR");
    const char *custom = places_variable("MIOPEN_CUSTOM_CACHE_DIR");
    temporary = temporary ? temporary : "/tmp";
    home = home && strcmp(home, "/") != 0 ? home : temporary;
    if (custom && custom[0] != '~')
        return path_absolute(custom);
    AUTO_FREE char *version = installation ? read_version(installation) : NULL;
    AUTO_FREE char *path = custom
                               ? text_format("%s%s", home, custom + 1)
                               : text_format("%s/.cache/miopen/%s", home, version ? version : "");
    if (!path)
        return NULL;
    return path_absolute(!custom && filesystem_network_kind(path) ? temporary : path);
}

/* The variable may well lead into this very mount, to serve MIOpen from it. */
static bool leads_into_mount(const char *path)
{
    struct error err;
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, &err);
    return !real && err.code == EDEADLK;
}

bool places_find(const char *root, struct places *places, struct error *err)
{
    AUTO_FREE char *home = places_home();
    AUTO_FREE char *installation = places_installation(root, home);
    places->user = find_user(home, installation);
    if (!places->user)
        return fail_errno(err, "auto: cannot locate MIOpen's user cache");
    const char *given = places_variable("MIOPEN_SYSTEM_DB_PATH");
    places->system = given ? path_absolute(given) : NULL;
    if (given && !places->system)
        return fail_errno(err, "MIOPEN_SYSTEM_DB_PATH=%s", given);
    if (places->system && leads_into_mount(places->system)) {
        log_info("auto: ignoring MIOPEN_SYSTEM_DB_PATH, which is under the mount point");
        free(STEAL(places->system));
    }
    if (!places->system)
        places->system = STEAL(installation);
    return true;
}
