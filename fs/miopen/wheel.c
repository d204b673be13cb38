#include "miopen/wheel.h"

#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "miopen/program.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>

#define CONFIGURATION_MAX 65536
#define SDK "/_rocm_sdk_libraries"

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

/* The start of a file, or NULL. */
static char *read_text(const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    return fd >= 0 && buffer_read_at(text, fd, 0, CONFIGURATION_MAX) ? text->data : NULL;
}

/* Clears `venv` unless it is a virtual environment. */
static void read_venv(struct python *python)
{
    AUTO_FREE char *path = text_format("%s/pyvenv.cfg", python->venv);
    AUTO_BUFFER struct buffer text = {0};
    char *rest = read_text(path, &text);
    if (!rest)
        python->venv[0] = '\0';
    while (rest)
        read_setting(python, strsep(&rest, "\n"));
}

static char *find_in_prefix(const struct python *python, const char *prefix, const char *below,
                            const char *package)
{
    /* Debian keeps its own packages under "python3", with no minor version. */
    AUTO_FREE char *pattern = text_format("%s/lib{,64}/python{%s,3}/{site,dist}-packages%s", below,
                                          python->version, package);
    return prefix && prefix[0] && pattern ? places_match(span_of(prefix), pattern) : NULL;
}

static char *find_in_user_site(const struct python *python, const char *package)
{
    if (places_variable("PYTHONNOUSERSITE"))
        return NULL;
    const char *given = places_variable("PYTHONUSERBASE");
    AUTO_FREE char *home = places_home();
    return find_in_prefix(python, given ? given : home, given ? "" : "/.local", package);
}

/* In the order of sys.path. `package` is a pattern that starts with a slash. */
static char *find_package(const struct python *python, const char *package)
{
    char *found = places_match_in("PYTHONPATH", package);
    if (!found)
        found = find_in_prefix(python, python->venv, "", package);
    if (found || python->isolated)
        return found;
    found = find_in_user_site(python, package);
    if (!found && strcmp(python->base, "/usr") == 0)
        found = find_in_prefix(python, python->base, "/local", package);
    return found ? found : find_in_prefix(python, python->base, "", package);
}

/* "gfx94X-dcgpu" is the package _rocm_sdk_libraries_gfx94X_dcgpu, perhaps with a suffix. */
static char *find_family(const struct python *python, const char *family)
{
    static const char letters[] = "-_0123456789Xabcdefghijklmnopqrstuvwxyz";
    if (!family || !family[0] || family[strspn(family, letters)])
        return NULL;
    AUTO_FREE char *pattern = text_format(SDK "_%s{,_*}/lib" LIBRARY_PATTERN, family);
    for (char *at = pattern; at && *at != '{'; at++)
        if (*at == '-')
            *at = '_';
    return pattern ? find_package(python, pattern) : NULL;
}

static char *find_for_gpu(const struct python *python, const char *arch)
{
    char family[ARCH_SIZE];
    int size = (int)strcspn(arch, "_");
    snprintf(family, sizeof family, "%.*sX", size - 1, arch);
    char *found = find_family(python, family);
    snprintf(family, sizeof family, "%.*s", size, arch);
    return found ? found : find_family(python, family);
}

static char *find_default_family(const struct python *python)
{
    AUTO_FREE char *path = find_package(python, "/rocm_sdk/_dist_info.py");
    AUTO_BUFFER struct buffer text = {0};
    char family[64] = "";
    for (char *rest = read_text(path, &text); rest;)
        (void)sscanf(strsep(&rest, "\n"), "DEFAULT_TARGET_FAMILY = %*[\"']%63[^\"']", family);
    return find_family(python, family);
}

/* As the package rocm_sdk chooses among AMD's wheels. The multi-arch one has no family. */
static char *find_in_sdk(const struct python *python, const struct gpus *gpus)
{
    AUTO_FREE char *any = find_package(python, SDK "*/lib" LIBRARY_PATTERN);
    if (!any)
        return NULL;
    char *found = find_family(python, places_variable("ROCM_SDK_TARGET_FAMILY"));
    for (size_t i = 0; i < gpus->count && !found; i++)
        found = find_for_gpu(python, gpus->list[i].target.arch);
    if (!found)
        found = find_package(python, SDK "/lib" LIBRARY_PATTERN);
    if (!found)
        found = find_default_family(python);
    return found ? found : STEAL(any);
}

static void read_python(const char *path, struct python *python)
{
    if (!path || !realpath(path, python->base)) {
        python->base[0] = '\0';
        return;
    }
    if (program_is_python(python->base))
        take_version(python, path_base(python->base) + strlen("python"));
    snprintf(python->venv, sizeof python->venv, "%s", path);
    for (int i = 0; i < 2; i++) {
        cut_last_part(python->base);
        cut_last_part(python->venv);
    }
    read_venv(python);
}

struct wheels wheels_find(const char *path, const struct gpus *gpus)
{
    struct python python = {.version = "3*"};
    read_python(path, &python);
    struct wheels wheels = {.torch = find_package(&python, "/torch/"),
                            .prefix = python.base[0] ? strdup(python.base) : NULL};
    AUTO_FREE char *site = wheels.torch ? path_directory(wheels.torch) : NULL;
    if (site)
        wheels.library = places_match(span_of(site), "/{torch/lib,torch.libs}" LIBRARY_PATTERN);
    if (!wheels.library)
        wheels.library = find_in_sdk(&python, gpus);
    return wheels;
}

void wheels_free(struct wheels *wheels)
{
    free(wheels->library);
    free(wheels->torch);
    free(wheels->prefix);
}
