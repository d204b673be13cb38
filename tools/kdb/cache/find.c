#include "kdb/cache/find.h"

#include "base/directory.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/path.h"
#include "kdb/run/claim.h"
#include "kdb/run/config.h"
#include "kdb/run/environment.h"
#include "miopen/private_cache.h"
#include "share/records.h"
#include "source/folder.h"
#include "tuning/bundle.h"

#include <fcntl.h>

static void list_free(struct vector *list)
{
    for (size_t i = 0; i < list->count; i++)
        kernel_cache_free(list->items[i]);
    vector_free(list);
}

void caches_free(struct caches *caches)
{
    list_free(&caches->list);
    model_free(&caches->model);
}

/* Adds the paths of the entries of this `type`, but no link. What is missing has none. */
static bool list(const char *path, const char *pattern, mode_t type,
                 bool (*accepts)(const char *name), struct vector *paths, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = safe_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    struct stat above, status;
    if (fd < 0 || fstat(fd, &above) != 0)
        return errno == ENOENT || errno == ENOTDIR || fail_on_path(err, path);
    bool is_volatile = strcmp(pattern, PACK_PATTERN) == 0;
    if (is_volatile ? !dirlist_read_stable(fd, path, pattern, DIRLIST_TRIES, &names, &above, err)
                    : !dirlist_read(fd, path, pattern, &names, err))
        return false;
    /* With a home on a network, MIOpen's cache is /tmp itself, among other people's. */
    bool is_public = !is_volatile && type == S_IFREG && (above.st_mode & S_ISVTX);
    for (size_t i = 0; i < names.count; i++)
        if ((!accepts || accepts(names.items[i])) &&
            fstatat(fd, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            (status.st_mode & S_IFMT) == type && (!is_public || status.st_uid == geteuid()) &&
            !vector_adopt(paths, path_join(path, names.items[i]), err))
            return false;
    return true;
}

static bool is_database(const char *name)
{
    struct target target;
    return target_parse(span_head(span_of(name), strlen(name) - strlen(".ukdb")), &target);
}

static bool is_md5(const char *name)
{
    return md5_parse(span_of(name), &(struct md5){{0}});
}

/* A kernel in a file is <md5 of its args>/<source>.o. */
static bool add_kernels(struct kernel_cache *cache, const char *path, bool with_files,
                        struct error *err)
{
    AUTO(vector_free_items) struct vector folders = {0};
    bool listed = list(path, "gfx*.ukdb", S_IFREG, is_database, &cache->stores, err) &&
                  (!with_files || list(path, "[0-9a-f]*", S_IFDIR, is_md5, &folders, err));
    for (size_t i = 0; listed && i < folders.count; i++)
        listed = list(folders.items[i], "*.o", S_IFREG, NULL, &cache->files, err);
    return listed;
}

static bool has(const char *path, const char *name)
{
    AUTO_FREE char *inner = path_join(path, name);
    struct stat status;
    return inner && lstat(inner, &status) == 0;
}

/* Other programs have a directory of that name too. */
static bool has_state(const char *path)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector found = {0};
    AUTO_FREE char *state = path_join(path, STATE_DIRECTORY);
    if (!state)
        return false;
    list(state, "checked-" PATTERN_HEX64, S_IFREG, NULL, &found, &ignored);
    if (has(state, RUNNING_FILE))
        list(path, "gfx*.ukdb", S_IFREG, is_database, &found, &ignored);
    return found.count || usage_exists(state);
}

/* Leaves `path` NULL in a cache that is none. */
static bool recognise(struct kernel_cache *cache, const char *path, struct error *err)
{
    AUTO(vector_free_items) struct vector versions = {0}, bundles = {0};
    AUTO_FREE char *records = allocated(path_join(path, SHARE_RECORDS_DIRECTORY), err);
    bool is_userdb = has(path, CLAIM_FILE) || has_state(path);
    if (!records || (is_userdb && !list(path, "*", S_IFDIR, folder_is_version, &versions, err)) ||
        !add_kernels(cache, path, is_userdb || folder_is_version(path_base(path)), err))
        return false;
    for (size_t i = 0; i < versions.count; i++)
        if (!add_kernels(cache, versions.items[i], true, err))
            return false;
    bool is_local = is_userdb || cache->stores.count || cache->files.count;
    if (!is_local && (!list(path, PACK_PATTERN, S_IFREG, NULL, &cache->stores, err) ||
                      !list(records, "*" BUNDLE_EXTENSION, S_IFREG, NULL, &bundles, err)))
        return false;
    cache->kind = is_userdb ? CACHE_RUN : is_local ? CACHE_OWN : CACHE_SHARED;
    return !(is_local || cache->stores.count || bundles.count || usage_exists(path)) ||
           (cache->path = allocated(strdup(path), err));
}

static bool is_listed(const struct vector *found, const char *path)
{
    struct stamp one, other;
    for (size_t i = 0; i < found->count; i++)
        if (stamp_take(path, &one) &&
            stamp_take(((struct kernel_cache *)found->items[i])->path, &other) &&
            stamp_same_file(&one, &other))
            return true;
    return false;
}

static bool may_be_identity(const char *name)
{
    return strcmp(name, "lost+found") != 0 &&
           (name[0] != '.' || strcmp(name, SHARE_ROCFFT_DIRECTORY) == 0);
}

/* `looks_inside` for those directly in it too. One that cannot be read costs only itself. */
static bool search(struct caches *caches, struct vector *found, const char *path, bool looks_inside,
                   struct error *err)
{
    struct kernel_cache *cache = allocated(calloc(1, sizeof *cache), err);
    if (!cache)
        return false;
    bool read = is_listed(found, path) ||
                (recognise(cache, path, err) &&
                 (!cache->path ||
                  (cache_describe(cache, &caches->model, err) && vector_add(found, cache, err))));
    bool is_userdb = cache->path && cache->kind == CACHE_RUN;
    if (!read || !cache->path)
        kernel_cache_free(cache);
    AUTO(vector_free_items) struct vector inner = {0};
    /* Another library's kernels may lie inside a userdb. */
    if (!read || ((is_userdb || looks_inside) &&
                  !list(path, is_userdb ? "miopen-*" : "*", S_IFDIR, may_be_identity, &inner, err)))
        return false;
    for (size_t i = 0; i < inner.count; i++) {
        if (search(caches, found, inner.items[i], false, err))
            continue;
        if (err->code == ENOMEM)
            return false;
        log_warning("%s; left out", error_message(err).text);
        caches->left_out = true;
    }
    return true;
}

static bool search_userdbs(struct caches *caches, struct vector *found, struct error *err)
{
    AUTO_FREE char *one = private_cache_userdb(NULL);
    AUTO_FREE char *all = one && private_cache_holds(one) ? path_directory(one) : NULL;
    return !all || search(caches, found, all, true, err);
}

static void learn_from_runs(struct kernel_cache *own, const struct vector *runs)
{
    for (size_t i = 0; i < runs->count; i++) {
        const struct kernel_cache *run = runs->items[i];
        if (!cache_serves(run, own))
            continue;
        usage_merge(&own->usage, &run->usage);
        own->running |= run->running;
        own->last_use = run->last_use > own->last_use ? run->last_use : own->last_use;
        own->library = own->library || !run->library ? own->library : strdup(run->library);
    }
}

static int latest_first(const void *left, const void *right)
{
    const struct kernel_cache *a = left, *b = right;
    return a->last_use != b->last_use ? (a->last_use < b->last_use) - (a->last_use > b->last_use)
                                      : strcmp(a->path, b->path);
}

static bool search_given(struct caches *caches, const char *directory, struct error *err)
{
    struct stat status;
    AUTO_FREE char *path = path_absolute(directory);
    if (!directory[0])
        return fail(err, EINVAL, "DIR is empty" REMEDY "give a directory, or leave it out");
    if (!path || stat(path, &status) != 0)
        return fail_on_path(err, directory);
    if (!S_ISDIR(status.st_mode))
        return fail_at(err, ENOTDIR, directory,
                       "not a directory" REMEDY "give one that holds caches");
    return search(caches, &caches->list, path, true, err);
}

static bool search_usual(struct caches *caches, struct error *err)
{
    const struct model *model = &caches->model;
    AUTO_FREE char *own = allocated(path_join(model->home, ".cache/miopen"), err);
    return own && search_userdbs(caches, &caches->list, err) &&
           search(caches, &caches->list, own, true, err) &&
           search(caches, &caches->list, model->cache, !model->cache_is_exact, err);
}

bool caches_find(struct caches *caches, const char *directory, struct error *err)
{
    AUTO(list_free) struct vector others = {0};
    environment_restore(); /* Inside a job, its variables lead to the caches themselves. */
    if (!model_ask(&(struct model_query){0}, &caches->model, err) ||
        !(directory ? search_given(caches, directory, err) : search_usual(caches, err)))
        return false;
    for (size_t i = 0; i < caches->list.count; i++) {
        struct kernel_cache *cache = caches->list.items[i];
        if (cache->kind != CACHE_OWN)
            continue;
        if (directory && !others.count && !search_userdbs(caches, &others, err))
            return false;
        learn_from_runs(cache, directory ? &others : &caches->list);
    }
    vector_sort(&caches->list, latest_first);
    return true;
}
