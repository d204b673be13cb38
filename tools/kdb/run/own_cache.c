#include "kdb/run/own_cache.h"

#include "base/directory.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/path.h"
#include "kdb/run/census.h"

#include <fcntl.h>

#define EXTENSION ".ukdb"

struct key_list {
    const char *path;
    struct digest_set keys;
};

static bool list_row(void *context, const struct store_key *key, const struct object_info *info,
                     struct error *err)
{
    (void)info, (void)err;
    struct key_list *list = context;
    digest_set_add(&list->keys, census_key(list->path, key));
    return true;
}

static bool list_rows(void *context, struct store *store, struct error *err)
{
    return store_scan(store, list_row, context, err);
}

/* A store that SOURCE names must list whole, or nothing is served at all. */
static bool list_keys(const struct run_config *config, const char *path, struct digest_set *keys,
                      struct error *err)
{
    AUTO_FREE char *record = userdb_record_of(config, "listed", path, err);
    struct key_list list = {.path = path};
    struct stamp stamp = {0};
    stamp_take(path, &stamp);
    uint64_t tag = stamp_digest_settled(path, &stamp, geteuid());
    bool listed = record && digest_set_recall(&list.keys, record, tag);
    AUTO_FREE char *lock = userdb_record_of(config, "listing", path, err);
    AUTO_CLOSE int turn = -1;
    if (record && lock && !listed && stamp.size > (off_t)CENSUS_LARGE &&
        userdb_lock(config, lock, &turn, err))
        listed = digest_set_recall(&list.keys, record, tag);
    if (record && !listed && (listed = userdb_read(path, FOR_READING, list_rows, &list, err)))
        digest_set_keep(&list.keys, record, tag);
    if (keys)
        digest_set_merge(keys, &list.keys);
    digest_set_free(&list.keys);
    return listed;
}

/* With a home on a network, the cache is /tmp itself, where anyone can leave code for the GPU. */
static bool is_planted(const char *directory, const char *path)
{
    struct stat above, status;
    return stat(directory, &above) == 0 && (above.st_mode & S_ISVTX) && lstat(path, &status) == 0 &&
           status.st_uid != geteuid() && status.st_uid != above.st_uid;
}

/* What cannot be listed has no names. */
static void list(const char *directory, const char *pattern, struct vector *names)
{
    struct error ignored;
    AUTO_CLOSE int fd = safe_open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    dirlist_read(fd, directory, pattern, names, &ignored);
}

static bool add_database(const struct run_config *config, const char *directory, const char *name,
                         struct source_spec *source, struct digest_set *keys, bool *locked,
                         struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(directory, name), err);
    if (!path || is_planted(directory, path))
        return path != NULL;
    bool read = list_keys(config, path, keys, err);
    *locked |= !read && err->code == EBUSY;
    if (read || err->code == EBUSY)
        return source_spec_add(source, SOURCE_PATH, path, err);
    if (err->cause != CAUSE_EMPTY && error_has_reason(err))
        log_warning("%s: %s; the job runs without this cache of MIOpen's own", path, err->reason);
    return true;
}

bool own_cache_add(const struct run_config *config, struct source_spec *source,
                   struct digest_set *keys, bool *locked, struct error *err)
{
    *locked = false;
    for (size_t i = 0; i < config->caches.count; i++) {
        const char *directory = config->caches.items[i];
        AUTO(vector_free_items) struct vector names = {0};
        list(directory, "gfx*" EXTENSION, &names);
        for (int is_gpus = 1; is_gpus >= 0; is_gpus--) {
            for (size_t k = 0; k < names.count; k++) {
                struct span name = span_of(names.items[k]);
                struct target target;
                if (target_parse(span_head(name, name.size - strlen(EXTENSION)), &target) &&
                    (target.cu == gpus_cu_count(&config->model.gpus, target.arch)) == is_gpus &&
                    !add_database(config, directory, name.data, source, keys, locked, err))
                    return false;
            }
        }
    }
    return true;
}

static void link_files(const char *cache, const char *name, int userdb)
{
    struct md5 md5;
    AUTO_FREE char *from = path_join(cache, name);
    if (!from || !md5_parse(span_of(name), &md5) || is_planted(cache, from))
        return;
    AUTO(vector_free_items) struct vector files = {0};
    list(from, "*.o", &files);
    mkdirat(userdb, name, 0777);
    AUTO_CLOSE int to = openat(userdb, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *target = path_join(from, files.items[i]);
        if (!target || (symlinkat(target, to, files.items[i]) != 0 && errno != EEXIST))
            return;
    }
}

/* A kernel is <md5 of its args>/<source>.o. MIOpen saves by a rename, which replaces a link. */
void own_cache_link_files(const struct run_config *config)
{
    struct error ignored;
    bool exact;
    AUTO_FREE char *path = model_cache_under(&config->model, config->userdb, &exact);
    AUTO_CLOSE int userdb = path ? directory_open(path, true, &ignored) : -1;
    AUTO_ACTING(acting);
    if (userdb < 0 || !act_as_owner_of(&acting, userdb))
        return;
    for (size_t i = 0; i < config->caches.count; i++) {
        AUTO(vector_free_items) struct vector names = {0};
        list(config->caches.items[i], "[0-9a-f]*", &names);
        for (size_t k = 0; k < names.count; k++)
            link_files(config->caches.items[i], names.items[k], userdb);
    }
}
