#include "kdb/cache/cache.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/flock.h"
#include "base/path.h"
#include "base/remove.h"
#include "kdb/run/cache.h"
#include "kdb/run/claim.h"
#include "share/records.h"
#include "source/folder.h"

#include <fcntl.h>

const char *cache_kind_name(enum cache_kind kind)
{
    return kind == CACHE_RUN ? "kdb run" : kind == CACHE_OWN ? "MIOpen" : "shared";
}

void kernel_cache_free(struct kernel_cache *cache)
{
    free(cache->path);
    free(cache->version);
    free(cache->library);
    free(cache->tag);
    vector_free_items(&cache->stores);
    vector_free_items(&cache->files);
    usage_free(&cache->usage);
    free(cache);
}

static void update_last_use(struct kernel_cache *cache, int64_t nanoseconds)
{
    int64_t time = (nanoseconds < clock_wall() ? nanoseconds : clock_wall()) / SECOND;
    cache->last_use = time > cache->last_use ? time : cache->last_use;
}

static void add_file(struct kernel_cache *cache, const char *path)
{
    struct stamp stamp;
    if (!stamp_take(path, &stamp))
        return;
    cache->size += (uint64_t)(stamp.size + stamp.wal_size);
    /* Folding is no use. */
    if (cache->kind != CACHE_SHARED || !cache->usage.time ||
        !folder_is_folded_pack(path_base(path)))
        update_last_use(cache, stamp_mtime(&stamp));
    /* MIOpen makes and removes a WAL each time that it runs, which the directory remembers. */
    AUTO_FREE char *directory = path_has_extension(path, ".ukdb") ? path_directory(path) : NULL;
    if (directory && stamp_take(directory, &stamp))
        update_last_use(cache, stamp.mtime);
}

struct copy_visit {
    void (*visit)(void *context, int directory, const char *name);
    void *context;
};

static bool visit_copy(void *context, const struct cache_file *file, struct error *err)
{
    (void)err;
    const struct copy_visit *copies = context;
    if (file->is_copy)
        copies->visit(copies->context, file->directory, file->name);
    return true;
}

void cache_each_disposable(const struct kernel_cache *cache,
                           void (*visit)(void *context, int directory, const char *name),
                           void *context)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector mirrors = {0}, served = {0};
    AUTO_FREE char *path =
        cache->kind == CACHE_RUN ? path_join(cache->path, STATE_DIRECTORY) : NULL;
    AUTO_CLOSE int state = path ? directory_open(path, false, &ignored) : -1;
    dirlist_read(state, NULL, MIRROR_PREFIX "*", &mirrors, &ignored);
    dirlist_read(state, NULL, FILES_PREFIX "*", &served, &ignored);
    for (size_t i = 0; i < mirrors.count; i++)
        visit(context, state, mirrors.items[i]);
    for (size_t i = 0; i < served.count; i++) {
        AUTO(vector_free_items) struct vector names = {0};
        AUTO_FREE char *inner = path_join(path, served.items[i]);
        AUTO_CLOSE int files =
            openat(state, served.items[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        dirlist_read(files, NULL, "[!.]*", &names, &ignored);
        for (size_t k = 0; k < names.count; k++)
            visit(context, files, names.items[k]);
        if (inner && files >= 0)
            cache_walk(inner, visit_copy, &(struct copy_visit){visit, context}, &ignored);
    }
}

static void add_size(void *size, int directory, const char *name)
{
    *(uint64_t *)size += size_of_tree(directory, name);
}

static void measure(struct kernel_cache *cache)
{
    static const char *const others[][4] = {
        [CACHE_RUN] = {STATE_DIRECTORY, TUNING_IN_USERDB, ROCFFT_IN_USERDB},
        [CACHE_SHARED] = {USAGE_DIRECTORY, SHARE_RECORDS_DIRECTORY}};
    AUTO_CLOSE int fd = safe_open(cache->path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    for (const char *const *name = others[cache->kind]; *name; name++)
        cache->size += size_of_tree(fd, *name);
    for (size_t i = 0; i < cache->stores.count; i++)
        add_file(cache, cache->stores.items[i]);
    for (size_t i = 0; i < cache->files.count; i++)
        add_file(cache, cache->files.items[i]);
    cache_each_disposable(cache, add_size, &cache->disposable);
    struct stat status;
    if (!cache->last_use && fstat(fd, &status) == 0)
        update_last_use(cache, clock_from_timespec(status.st_mtim));
}

/* The first text that is not empty stays. */
static void learn(char **field, const char *text)
{
    if (!*field && text && text[0])
        *field = strdup(text);
}

static bool is_build_id(const char *name)
{
    return strlen(name) >= 16 && !name[strspn(name, "0123456789abcdef")];
}

static void name_library(struct kernel_cache *cache, const struct model *model)
{
    const char *name = path_base(cache->path);
    const struct claim claim =
        cache->kind == CACHE_RUN ? claim_read(cache->path) : (struct claim){0};
    const char *build = cache->kind == CACHE_RUN ? claim.build : name;
    learn(&cache->version, cache->usage.facts[USAGE_VERSION].data);
    learn(&cache->version, claim.version);
    learn(&cache->library, cache->usage.facts[USAGE_LIBRARY].data);
    learn(&cache->tag, claim.tag);
    if (cache->kind == CACHE_SHARED && !is_build_id(name))
        learn(&cache->tag, strcmp(name, SHARE_ROCFFT_DIRECTORY) == 0 ? "rocFFT" : name);
    if (cache->kind == CACHE_OWN && folder_is_version(name))
        learn(&cache->version, name);
    if (cache->kind == CACHE_OWN ? model->cache && strcmp(cache->path, model->cache) == 0
                                 : model->identity && strcmp(build, model->identity) == 0) {
        learn(&cache->version, model->version);
        learn(&cache->library, model->library);
    }
}

bool cache_describe(struct kernel_cache *cache, const struct model *model, struct error *err)
{
    AUTO_FREE char *state = allocated(path_join(cache->path, STATE_DIRECTORY), err);
    AUTO_FREE char *running = state ? allocated(path_join(state, RUNNING_FILE), err) : NULL;
    if (!running ||
        (cache->kind != CACHE_OWN &&
         !usage_read(&cache->usage, cache->kind == CACHE_RUN ? state : cache->path, err)))
        return false;
    AUTO_CLOSE int lock =
        cache->kind == CACHE_RUN ? safe_open(running, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0) : -1;
    cache->running = !flock_take(lock, 0, err);
    update_last_use(cache, cache->running ? INT64_MAX : cache->usage.time * SECOND);
    name_library(cache, model);
    measure(cache);
    return true;
}

bool cache_may_be_for(const struct kernel_cache *cache, const struct model *model)
{
    return !cache->version || !model->version || strcmp(cache->version, model->version) == 0;
}

bool cache_serves(const struct kernel_cache *userdb, const struct kernel_cache *own)
{
    return userdb->kind == CACHE_RUN && own->kind == CACHE_OWN && userdb->version && own->version &&
           strcmp(userdb->version, own->version) == 0;
}
