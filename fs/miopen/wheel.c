#include "miopen/wheel.h"

#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "miopen/program.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>

#define CONFIGURATION_MAX 16384

struct python {
    char version[16];    /* "3.12", or a pattern for any */
    char venv[PATH_MAX]; /* empty outside a virtual environment */
    char base[PATH_MAX]; /* the prefix of the installation itself */
    bool isolated;       /* a virtual environment that sees no other packages */
};

static void cut_last_part(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static void take_version(struct python *python, const char *text)
{
    char minor[4];
    if (sscanf(text, "3.%3[0-9]", minor) == 1)
        snprintf(python->version, sizeof python->version, "3.%s{,t}", minor);
}

static void read_setting(struct python *python, const char *line)
{
    char name[32], value[PATH_MAX];
    if (sscanf(line, " %31[^= ] = %4095[^\r\n]", name, value) != 2)
        return;
    if (strcmp(name, "home") == 0) {
        cut_last_part(value);
        snprintf(python->base, sizeof python->base, "%s", value);
    } else if (strcmp(name, "include-system-site-packages") == 0) {
        python->isolated = strcasecmp(value, "true") != 0;
    } else if (span_starts(span_of(name), "version")) {
        take_version(python, value);
    }
}

/* Clears `venv` unless it is a virtual environment. */
static void read_venv(struct python *python)
{
    AUTO_FREE char *path = text_format("%s/pyvenv.cfg", python->venv);
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    AUTO_BUFFER struct buffer text = {0};
    if (fd < 0 || !buffer_read_at(&text, fd, 0, CONFIGURATION_MAX)) {
        python->venv[0] = '\0';
        return;
    }
    for (char *rest = text.data; rest;)
        read_setting(python, strsep(&rest, "\n"));
}

static char *find_in_prefix(const struct python *python, const char *prefix, const char *below)
{
    /* Debian keeps its own packages under "python3", with no minor version. */
    AUTO_FREE char *pattern =
        text_format("%s/lib{,64}/python{%s,3}/{site,dist}-packages/torch/", below, python->version);
    return prefix && pattern ? places_match(span_of(prefix), pattern) : NULL;
}

static char *find_in_user_site(const struct python *python)
{
    if (places_variable("PYTHONNOUSERSITE"))
        return NULL;
    const char *given = places_variable("PYTHONUSERBASE");
    AUTO_FREE char *home = places_home();
    return find_in_prefix(python, given ? given : home, given ? "" : "/.local");
}

/* In the order of sys.path. */
static char *find_torch(const struct python *python)
{
    char *found = places_match_in("PYTHONPATH", "/torch/");
    if (!found && python->venv[0])
        found = find_in_prefix(python, python->venv, "");
    if (found || python->isolated)
        return found;
    found = find_in_user_site(python);
    if (!found && strcmp(python->base, "/usr") == 0)
        found = find_in_prefix(python, python->base, "/local");
    return found ? found : find_in_prefix(python, python->base, "");
}

char *wheel_of_python(const char *path)
{
    struct python python = {.version = "3*"};
    if (!realpath(path, python.base))
        return NULL;
    if (program_is_python(python.base))
        take_version(&python, path_base(python.base) + strlen("python"));
    snprintf(python.venv, sizeof python.venv, "%s", path);
    for (int i = 0; i < 2; i++) {
        cut_last_part(python.base);
        cut_last_part(python.venv);
    }
    read_venv(&python);
    return find_torch(&python);
}

char *wheel_of_environment(void)
{
    static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        AUTO_FREE char *python = places_match_in(variables[i], "/bin/python{,3}");
        if (python)
            return wheel_of_python(python);
    }
    AUTO_FREE char *python = program_find("python3");
    if (!python)
        python = program_find("python");
    return python ? wheel_of_python(python) : places_match_in("PYTHONPATH", "/torch/");
}
