#include "miopen/locate.h"

#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "miopen/program.h"
#include "miopen/wheel.h"
#include "object/library.h"

/* auditwheel puts a hash after the dash. */
#define LIBRARY "/libMIOpen{,-*}.so{,.[0-9]}"
#define ROCM_LAYOUTS "{/lib,/lib64,/miopen/lib}" LIBRARY
#define SYSTEM_LAYOUTS "/lib{,64,/*-linux-gnu}" LIBRARY
#define LIBRARIES_MAX 256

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

static char *find_installed(void)
{
    static const char *const patterns[] = {
        "/opt/rocm" ROCM_LAYOUTS,
        "/opt/rocm-*" ROCM_LAYOUTS,
        "/usr{/local,}" SYSTEM_LAYOUTS,
    };
    char *found = places_match_in("LD_LIBRARY_PATH", LIBRARY);
    if (!found)
        found = places_match_in("ROCM_PATH", ROCM_LAYOUTS);
    for (size_t i = 0; i < COUNT_OF(patterns) && !found; i++)
        found = places_match(span_of(""), patterns[i]);
    return found;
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

/* Breadth first, as the loader goes. NULL if nothing that `file` loads needs MIOpen. */
static char *find_dependency(const char *file)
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
            if (is_miopen(library.needed.items[j]))
                return path ? STEAL(path) : find_installed();
            enqueue(&queue, path);
        }
    }
    return NULL;
}

/* A wheel has its own copy, or takes one from a ROCm wheel beside it, or links the system's. */
static char *find_for_torch(const char *torch)
{
    char *found = places_match(span_of(torch), "/lib" LIBRARY);
    AUTO_FREE char *site = path_directory(torch);
    if (!found && site)
        found = places_match(span_of(site), "/{torch.libs,_rocm_sdk_libraries*/lib}" LIBRARY);
    AUTO_FREE char *hip = path_join(torch, "lib/libtorch_hip.so");
    return found ? found : find_dependency(hip);
}

/* For a launcher, as in `mpirun -n 8 venv/bin/python train.py`. */
static char *find_python_argument(char *const *words)
{
    for (; *words; words++) {
        AUTO_FREE char *program = program_is_python(*words) ? program_interpreter(words) : NULL;
        if (program && program_is_python(program))
            return STEAL(program);
    }
    return NULL;
}

char *locate_miopen(char *const *words)
{
    AUTO_FREE char *program = program_interpreter(words);
    bool is_python = program && program_is_python(program);
    /* A program that links MIOpen loads that one, whichever Python environment is active. */
    char *found = is_python ? NULL : find_dependency(program);
    if (found)
        return found;
    AUTO_FREE char *python = is_python ? STEAL(program) : find_python_argument(words);
    AUTO_FREE char *torch = python ? wheel_of_python(python) : wheel_of_environment();
    found = torch ? find_for_torch(torch) : NULL;
    return found ? found : find_installed();
}

/* The library lies in <prefix>/lib, or on Debian one level further down. */
static char *find_db_above(const char *library)
{
    AUTO_FREE char *directory = library ? path_directory(library) : NULL;
    if (directory && strstr(path_base(directory), "-linux-"))
        *strrchr(directory, '/') = '\0';
    AUTO_FREE char *prefix = directory ? path_directory(directory) : NULL;
    return prefix ? places_match(span_of(prefix), "{,/miopen}/share/miopen/db/") : NULL;
}

char *locate_db_directory(const char *library)
{
    AUTO_FREE char *real = realpath(library, NULL);
    char *found = find_db_above(real);
    AUTO_FREE char *absolute = found ? NULL : path_absolute(library);
    return found ? found : find_db_above(absolute);
}

char *locate_library(char *const *words, const struct gpus *gpus, enum origin *origin)
{
    char *const none[] = {NULL};
    char *found = locate_miopen(words ? words : none);
    (void)gpus;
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
                    ? places_match(span_of(prefix), "/miopen/share/miopen/db/")
                    : NULL;
    return old ? old : STEAL(path);
}

char *locate_system_alone(void)
{
    AUTO_FREE char *home = places_home();
    return places_installation("", home);
}
