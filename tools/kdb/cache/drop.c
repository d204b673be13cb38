#include "kdb/cache/drop.h"

#include "base/directory.h"
#include "base/dirlist.h"
#include "base/flock.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/tmpfile.h"
#include "kdb/cache/database.h"
#include "kdb/run/claim.h"
#include "kdb/run/config.h"
#include "share/prune.h"
#include "source/folder.h"
#include "tuning/edit.h"

#include <fcntl.h>

#define INNER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static bool report(bool done, const struct error *err)
{
    if (!done)
        log_error(err);
    return done;
}

/*
 * Uses before this time may be forgotten. A userdb's also date the kernels in MIOpen's own cache,
 * so none goes that is later than the last of those that are dropped.
 */
static int64_t oldest_needed(const struct inventory *inventory)
{
    int64_t kept = inventory->cache->last_use, dropped = 0;
    for (size_t i = 0; i < inventory->kernels.count; i++) {
        const struct stored_kernel *kernel = inventory->kernels.items[i];
        if (kernel->dropped)
            dropped = kernel->time > dropped ? kernel->time : dropped;
        else
            kept = kernel->time < kept ? kernel->time : kept;
    }
    return dropped < kept ? dropped + 1 : kept;
}

/* Takes the store's kernels from the inventory, where they start at `*next`. */
static bool drop_from_store(const struct trim_order *order, const char *file, size_t *next,
                            struct error *err)
{
    const struct inventory *inventory = &order->inventory;
    bool is_shared = inventory->cache->kind == CACHE_SHARED;
    AUTO(digest_set_free) struct digest_set chosen = {0};
    for (; *next < inventory->kernels.count; ++*next) {
        const struct stored_kernel *kernel = inventory->kernels.items[*next];
        if (kernel->file != file)
            break;
        if (kernel->dropped)
            digest_set_add(&chosen,
                           is_shared ? kernel->digest : database_row(kernel->id, kernel->digest));
    }
    if (is_shared)
        return digest_set_is_empty(&chosen) ||
               share_prune_pack(inventory->cache->path, path_base(file), &chosen, err);
    bool is_whole = false;
    for (size_t i = 0; i < inventory->whole.count; i++)
        is_whole |= inventory->whole.items[i] == file;
    bool may_remove = order->abandoned && is_whole;
    return (digest_set_is_empty(&chosen) && !may_remove &&
            (!inventory->slack || inventory->failed)) ||
           database_trim(file, &chosen, may_remove, err) || err->cause == CAUSE_EMPTY;
}

static void remove_if_empty(const char *path)
{
    struct error ignored;
    AUTO_FREE char *parent = path_directory(path);
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, &ignored) : -1;
    unlinkat(directory, path_base(path), AT_REMOVEDIR);
}

static bool drop_kernels(const struct trim_order *order)
{
    const struct inventory *inventory = &order->inventory;
    const struct vector *stores = &inventory->cache->stores;
    struct error err;
    bool all = true;
    size_t next = 0;
    for (size_t i = 0; i < stores->count; i++)
        all &= report(drop_from_store(order, stores->items[i], &next, &err), &err);
    for (; next < inventory->kernels.count; next++) {
        const struct stored_kernel *kernel = inventory->kernels.items[next];
        AUTO_FREE char *folder = path_directory(kernel->file);
        if (kernel->dropped && folder) {
            all &= report(safe_unlink(kernel->file) == 0 || errno == ENOENT ||
                              fail_on_path(&err, kernel->file),
                          &err);
            remove_if_empty(folder);
        }
    }
    return all;
}

/* Or nodes would publish again what goes, and the new packs would make the cache look young. */
static bool mark_pruned(const struct inventory *inventory, struct error *err)
{
    const struct kernel_cache *cache = inventory->cache;
    AUTO(usage_free) struct usage age = {.time = cache->last_use};
    return (cache->usage.time >= age.time || usage_record(&age, cache->path, err)) &&
           usage_prune(cache->path, oldest_needed(inventory), err);
}

static bool drop_shared(const struct trim_order *order)
{
    const struct inventory *inventory = &order->inventory;
    const char *path = inventory->cache->path;
    struct error err;
    if (!order->abandoned)
        return !order->count || (report(mark_pruned(inventory, &err), &err) && drop_kernels(order));
    AUTO(vector_free) struct vector names = {0};
    bool removed = true;
    for (size_t i = 0; removed && i < inventory->whole.count; i++)
        removed = vector_add(&names, (char *)path_base(inventory->whole.items[i]), &err);
    removed = report(removed && share_remove(path, &names, &err), &err);
    remove_if_empty(path);
    return removed;
}

static void remove_disposable(void *context, int directory, const char *name)
{
    (void)context;
    AUTO_ACTING(acting);
    if (act_as_owner_of(&acting, directory))
        remove_tree(directory, name);
}

static void remove_state(int userdb)
{
    static const char *const patterns[] = {STATE_NAMES};
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int state = openat(userdb, STATE_DIRECTORY, INNER_FLAGS);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        dirlist_read(state, NULL, patterns[i], &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        remove_tree(state, names.items[i]);
    usage_remove(state);
    unlinkat(userdb, STATE_DIRECTORY, AT_REMOVEDIR);
}

/* The links of own_cache_link_files, in the directory `name`, and then that if it is empty. */
static void remove_links(int parent, const char *name)
{
    struct error ignored;
    struct stat status;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = openat(parent, name, INNER_FLAGS);
    dirlist_read(fd, NULL, "*.o", &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (fstatat(fd, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISLNK(status.st_mode))
            unlinkat(fd, names.items[i], 0);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_folders(int directory, bool with_versions)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector md5s = {0}, versions = {0};
    dirlist_read(directory, NULL, PATTERN_HEX64 PATTERN_HEX64, &md5s, &ignored);
    for (size_t i = 0; i < md5s.count; i++)
        remove_links(directory, md5s.items[i]);
    if (with_versions)
        dirlist_read(directory, NULL, "[0-9]*.[0-9]*", &versions, &ignored);
    for (size_t i = 0; i < versions.count; i++) {
        AUTO_CLOSE int version = openat(directory, versions.items[i], INNER_FLAGS);
        remove_folders(version, false);
        unlinkat(directory, versions.items[i], AT_REMOVEDIR);
    }
}

/* Only what kdbfs, MIOpen and rocFFT have put there. */
static void remove_rest_of_userdb(const char *path, bool keeps_state)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector records = {0};
    AUTO_FREE char *tuning = path_join(path, TUNING_IN_USERDB);
    AUTO_CLOSE int userdb = directory_open(path, false, &ignored);
    AUTO_CLOSE int inner = openat(userdb, TUNING_IN_USERDB, INNER_FLAGS);
    if (tuning && inner >= 0)
        tuning_list(&(struct tuning_directory){tuning, tuning, "/tmp"}, &records, &ignored);
    AUTO_ACTING(acting);
    if (userdb < 0 || !act_as_owner_of(&acting, userdb))
        return;
    for (size_t i = 0; i < records.count; i++) {
        unlinkat(inner, records.items[i], 0);
        unlinkat(inner, sidecar_of(records.items[i], ".time").path, 0);
    }
    unlinkat(userdb, TUNING_IN_USERDB, AT_REMOVEDIR);
    unlinkat(userdb, ROCFFT_IN_USERDB, 0);
    remove_folders(userdb, true);
    if (keeps_state)
        return;
    remove_state(userdb);
    unlinkat(userdb, CLAIM_FILE, 0);
}

static void remove_remains(const struct trim_order *order)
{
    const struct kernel_cache *cache = order->inventory.cache;
    /* The state tells whose the rows that stay are, and which of them override. */
    bool keeps_state = order->is_consulted;
    for (size_t i = 0; i < cache->stores.count; i++)
        keeps_state |= access(cache->stores.items[i], F_OK) == 0;
    if (cache->kind == CACHE_RUN)
        remove_rest_of_userdb(cache->path, keeps_state);
    remove_if_empty(cache->path);
}

bool drop_from_cache(const struct trim_order *order)
{
    const struct kernel_cache *cache = order->inventory.cache;
    if (cache->kind == CACHE_SHARED)
        return drop_shared(order);
    struct error err;
    struct stat before;
    AUTO_FREE char *running = path_join(cache->path, STATE_DIRECTORY "/" RUNNING_FILE);
    AUTO_CLOSE int lock = running && order->clears_copies ? flock_open(running) : -1;
    if (!flock_take(lock, 0, &err)) {
        log_warning("%s: left alone, since a job has started there", cache->path);
        return true;
    }
    bool has_times = stat(cache->path, &before) == 0;
    if (order->clears_copies)
        cache_each_disposable(cache, remove_disposable, NULL);
    if (!order->abandoned && lock >= 0)
        close(steal_fd(&lock));
    bool all = drop_kernels(order);
    AUTO_FREE char *state = path_join(cache->path, STATE_DIRECTORY);
    if (order->abandoned)
        remove_remains(order);
    else if (order->count && cache->kind == CACHE_RUN && state)
        all &= report(usage_prune(state, oldest_needed(&order->inventory), &err), &err);
    /* It was not used by this. */
    AUTO_CLOSE int directory = has_times ? directory_open(cache->path, false, &err) : -1;
    if (directory >= 0)
        utimensat(directory, ".", (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    return all;
}
