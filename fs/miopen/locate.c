#include "miopen/locate.h"

#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "miopen/program.h"
#include "miopen/venv.h"
#include "miopen/wheel.h"
#include "object/library.h"

#include <fcntl.h>

#define LIBRARIES_MAX 256
#define ARGUMENTS_MAX 64
#define LOADER_CACHE_MAX (16 << 20)

#define IN_LIB "/lib{,64,/*-linux-gnu}" LIBRARY_PATTERN
#define DB "/share/miopen/db/"
/* TheRock's packages make the links in /opt/rocm only with their metapackage. */
#define ROCM "{,/miopen,/core-*}"
#define WHEEL "/lib{,64}/python3*/{site,dist}-packages/{torch,_rocm_sdk_libraries*}"

enum {
    TREES = 1,
    ACTIVE_WHEELS = 2, /* where the interpreter was not asked */
    OTHER_WHEELS = 4,
};

/* The prefixes of installations, the likeliest first. */
static const struct {
    unsigned kind;
    const char *variable; /* NULL for the root directory */
    const char *pattern;
} prefixes[] = {
    {ACTIVE_WHEELS, "PYTHONPATH", "/torch"},
    {ACTIVE_WHEELS, "VIRTUAL_ENV", WHEEL},
    {ACTIVE_WHEELS, "CONDA_PREFIX", WHEEL},
    {TREES, "ROCM_PATH", ROCM},
    {TREES, "CONDA_PREFIX", ""},
    {TREES, "CMAKE_PREFIX_PATH", ""}, /* `spack load` sets it, and no LD_LIBRARY_PATH */
    {TREES, NULL, "/opt/rocm" ROCM},
    {TREES, NULL, "/opt/rocm-*" ROCM},
    {OTHER_WHEELS, "PATH", WHEEL},
    {OTHER_WHEELS, NULL, "/{usr/local,usr,opt/conda,opt/venv}" WHEEL},
    {TREES, "PATH", ""},
    {TREES, NULL, "/usr{/local,}"},
    {OTHER_WHEELS, "HOME", "/.local" WHEEL},
};

static char *match_prefix(size_t index, unsigned kinds, const char *below)
{
    AUTO_FREE char *pattern = text_format("%s%s", prefixes[index].pattern, below);
    const char *variable = prefixes[index].variable;
    if (!pattern || !(prefixes[index].kind & kinds))
        return NULL;
    if (variable && strcmp(variable, "HOME") != 0)
        return places_match_in(variable, pattern);
    AUTO_FREE char *top = variable ? places_home() : strdup("");
    return top ? places_match(span_of(top), pattern) : NULL;
}

static char *match_prefixes(unsigned kinds, const char *below)
{
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes) && !found; i++)
        found = match_prefix(i, kinds, below);
    return found;
}

static bool is_miopen(const char *name)
{
    struct span base = span_of(path_base(name));
    return span_starts(base, "libMIOpen.so") || span_starts(base, "libMIOpen-");
}

/* Looks for `name` along a run path. `origin` is the directory of the file that has it. */
static char *search_path(const char *list, const char *origin, const char *name)
{
    for (struct span rest = list ? span_of(list) : (struct span){0}; rest.data;) {
        struct span part = span_split(&rest, ':');
        size_t token = span_starts(part, "$ORIGIN")     ? strlen("$ORIGIN")
                       : span_starts(part, "${ORIGIN}") ? strlen("${ORIGIN}")
                                                        : 0;
        struct span tail = span_skip(part, token);
        AUTO_FREE char *path = text_format("%s%.*s/%s",
                                           token       ? origin
                                           : part.size ? ""
                                                       : ".",
                                           (int)tail.size, tail.data, name);
        if (path && access(path, R_OK) == 0)
            return realpath(path, NULL);
    }
    return NULL;
}

/* In the loader's order, but not in its default directories. */
static char *search_needed(const struct library *library, const char *origin, const char *name)
{
    if (strchr(name, '/'))
        return access(name, R_OK) == 0 ? path_absolute(name) : NULL;
    char *found = library->runpath ? NULL : search_path(library->rpath, origin, name);
    if (!found)
        found = search_path(places_variable("LD_LIBRARY_PATH"), origin, name);
    return found ? found : search_path(library->runpath, origin, name);
}

/* The loader's cache holds each library's whole path as a string. */
static char *search_loader_cache(const char *name)
{
    AUTO_CLOSE int fd = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    AUTO_BUFFER struct buffer cache = {0};
    if (fd < 0 || !buffer_read_at(&cache, fd, 0, LOADER_CACHE_MAX))
        return NULL;
    for (struct span rest = buffer_span(&cache); rest.data;) {
        const char *path = span_split(&rest, '\0').data;
        if (path[0] == '/' && strcmp(path_base(path), name) == 0 && access(path, R_OK) == 0)
            return strdup(path);
    }
    return NULL;
}

static void enqueue(struct vector *queue, const char *path)
{
    AUTO_FREE char *real = path && queue->count < LIBRARIES_MAX ? realpath(path, NULL) : NULL;
    for (size_t i = 0; real && i < queue->count; i++)
        if (strcmp(queue->items[i], real) == 0)
            return;
    struct error ignored;
    if (real)
        vector_adopt(queue, STEAL(real), &ignored);
}

/* Breadth first, as the loader goes. Sets `needed` if anything that `file` loads needs MIOpen. */
static char *find_dependency(const char *file, bool *needed)
{
    AUTO(vector_free_items) struct vector queue = {0};
    enqueue(&queue, file);
    for (size_t i = 0; i < queue.count; i++) {
        struct error ignored;
        AUTO(library_free) struct library library = {0};
        AUTO_FREE char *origin = path_directory(queue.items[i]);
        if (!origin || !library_read(queue.items[i], LIBRARY_LINKS, &library, &ignored))
            continue;
        for (size_t j = 0; j < library.needed.count; j++) {
            AUTO_FREE char *path = search_needed(&library, origin, library.needed.items[j]);
            if (is_miopen(library.needed.items[j])) {
                *needed = true;
                return path ? STEAL(path) : search_loader_cache(library.needed.items[j]);
            }
            enqueue(&queue, path);
        }
    }
    return NULL;
}

/* A wheel has its own copy, or links one; conda puts it beside the interpreter's own libraries. */
static char *find_for_python(const char *python, const struct gpus *gpus)
{
    AUTO(wheels_free) struct wheels wheels = wheels_find(python, gpus);
    if (wheels.library)
        return STEAL(wheels.library);
    bool needed = false;
    AUTO_FREE char *hip = wheels.torch ? path_join(wheels.torch, "lib/libtorch_hip.so") : NULL;
    char *found = find_dependency(hip, &needed);
    AUTO_FREE char *conda = wheels.prefix ? path_join(wheels.prefix, "conda-meta") : NULL;
    return found || !conda || access(conda, F_OK) != 0
               ? found
               : places_match(span_of(wheels.prefix), IN_LIB);
}

/*
 * Takes each word in turn for the program, to get past launchers such as `mpirun -n 8`. Sets
 * `settled` once one of them rules out the active Python environment.
 */
static char *find_for_command(char *const *words, const struct gpus *gpus, bool *settled)
{
    char *found = NULL;
    for (size_t i = 0; i < ARGUMENTS_MAX && words[i] && !found && !*settled; i++) {
        AUTO_FREE char *launched = venv_of_launcher(words + i);
        AUTO_FREE char *program = launched ? NULL : program_interpreter(words + i);
        if (launched || (program && program_is_python(program))) {
            found = find_for_python(launched ? launched : program, gpus);
            *settled = launched || program_is_python(words[i]) || i == 0;
        } else {
            found = find_dependency(program, settled);
        }
    }
    return found;
}

static char *find_in_environments(const struct gpus *gpus)
{
    AUTO_FREE char *active = venv_active(), *own = venv_own();
    char *found = active ? find_for_python(active, gpus) : NULL;
    if (!found && own)
        found = find_for_python(own, gpus);
    if (found || active)
        return found;
    AUTO_FREE char *on_path = venv_on_path();
    return find_for_python(on_path, gpus);
}

static char *find_preloaded(void)
{
    const char *list = places_variable("LD_PRELOAD");
    AUTO_FREE char *copy = list ? strdup(list) : NULL;
    for (char *rest = copy, *name; (name = strsep(&rest, " :"));)
        if (is_miopen(name) && strchr(name, '/') && access(name, R_OK) == 0)
            return path_absolute(name);
    return NULL;
}

char *locate_library(char *const *words, const struct gpus *gpus, enum origin *origin)
{
    bool settled = false;
    char *found = find_preloaded();
    if (!found && words)
        found = find_for_command(words, gpus, &settled);
    *origin = ORIGIN_COMMAND;
    if (!found && !settled) {
        found = find_in_environments(gpus);
        *origin = ORIGIN_ENVIRONMENT;
    }
    if (found)
        return found;
    found = places_match_in("LD_LIBRARY_PATH", LIBRARY_PATTERN);
    if (!found)
        found = match_prefixes(words ? TREES : TREES | OTHER_WHEELS, IN_LIB);
    if (!found)
        found = search_loader_cache("libMIOpen.so.1");
    *origin = found ? ORIGIN_INSTALLED : ORIGIN_NONE;
    return found;
}

char *locate_private(const char *library)
{
    struct error ignored;
    AUTO(library_free) struct library links = {0};
    AUTO_FREE char *real = realpath(library, NULL);
    AUTO_FREE char *origin = real ? path_directory(real) : NULL;
    if (!origin || !library_read(real, LIBRARY_LINKS, &links, &ignored))
        return NULL;
    for (size_t i = 0; i < links.needed.count; i++) {
        const char *name = links.needed.items[i];
        if (!span_starts(span_of(path_base(name)), "libMIOpen_private"))
            continue;
        char *found = search_needed(&links, origin, name);
        return found ? found : search_path("$ORIGIN", origin, name);
    }
    return NULL;
}

/* Two levels up from the library's real path, even on Debian, where that is /usr/lib. */
char *locate_system(const char *library, bool may_be_old)
{
    AUTO_FREE char *real = realpath(library, NULL);
    AUTO_FREE char *directory = path_directory(real ? real : library);
    AUTO_FREE char *prefix = directory ? path_directory(directory) : NULL;
    AUTO_FREE char *path = prefix ? path_join(prefix, "share/miopen/db") : NULL;
    char *old = path && may_be_old && access(path, F_OK) != 0
                    ? places_match(span_of(prefix), "/miopen" DB)
                    : NULL;
    return old ? old : STEAL(path);
}

char *locate_system_alone(void)
{
    return match_prefixes(TREES | ACTIVE_WHEELS | OTHER_WHEELS, DB);
}

bool locate_systems(struct vector *directories, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char *found = match_prefix(i, TREES, DB);
        if (found && !vector_adopt(directories, found, err))
            return false;
    }
    return true;
}
