#include "kdb/cache/inventory.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "catalog/query.h"
#include "source/folder.h"
#include "source/source.h"
#include "store/sqlite/writer.h"

#include <stdio.h>

#define ROW_OVERHEAD 64
#define SLACK_SHARE 20 /* one part in this many */

struct stocktaking {
    struct inventory *inventory;
    bool with_paths;
    struct digest_set beneath; /* usage_digest of each key in the system's stores */

    /* Of one store */
    const char *file;
    struct store *store;
    struct target target;
    uint64_t weight;
};

void inventory_free(struct inventory *inventory)
{
    vector_free(&inventory->kernels);
    vector_free(&inventory->whole);
    arena_free(&inventory->arena);
}

uint64_t inventory_slack(const struct store *store)
{
    uint64_t bytes = store_traits(store)->immutable ? 0 : store_free_bytes(store);
    return bytes > (uint64_t)store_stamp(store)->size / SLACK_SHARE ? bytes : 0;
}

static bool add_digest(void *keys, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info, (void)err;
    digest_set_add(keys, usage_digest(key));
    return true;
}

/* A store that is gone, or cannot be read, has no kernel that a row could override. */
static void add_keys_of(const struct source_part *part, struct digest_set *keys)
{
    struct error ignored;
    struct source *source =
        source_open(&(struct source_spec){(struct source_part *)part, 1}, NULL, &ignored);
    for (size_t i = 0; source && i < source_files(source)->count; i++) {
        AUTO(cleanup_store)
        struct store *store = source_open_frozen(source_files(source)->items[i], &ignored);
        if (store)
            store_scan(store, add_digest, keys, &ignored);
    }
    source_close(source);
}

static void find_keys_beneath(const struct kernel_cache *cache, const struct model *model,
                              struct digest_set *keys)
{
    struct error ignored;
    AUTO_SOURCE_SPEC struct source_spec stores = {0};
    if (cache->usage.facts[USAGE_STORES].size)
        source_spec_parse(&stores, cache->usage.facts[USAGE_STORES].data, &ignored);
    if (model->system && cache_may_be_for(cache, model))
        source_spec_add(&stores, SOURCE_PATH, model->system, &ignored);
    for (size_t i = 0; i < stores.count; i++)
        add_keys_of(&stores.parts[i], keys);
}

static bool add_kernel(struct inventory *inventory, struct stored_kernel kernel, struct span path,
                       struct error *err)
{
    struct stored_kernel *added = arena_take(&inventory->arena, sizeof *added + path.size + 1, err);
    if (!added)
        return false;
    *added = kernel;
    added->path = memcpy(added + 1, path.data, path.size + 1);
    return vector_add(&inventory->kernels, added, err);
}

static bool take_row(void *context, const struct store_key *key, const struct object_info *info,
                     struct error *err)
{
    struct stocktaking *taking = context;
    struct inventory *inventory = taking->inventory;
    AUTO(blob_free) struct blob blob = {0};
    bool is_pack = store_traits(taking->store)->immutable;
    bool has_blob = !is_pack && store_fetch(taking->store, key, &blob, err);
    if (!is_pack && !has_blob && !store_error_is_damage(err))
        return false;
    uint64_t weight = ROW_OVERHEAD + 2 * (key->name.size + key->args.size) +
                      (info ? info->size : blob.bytes.size);
    taking->weight += weight;
    if (is_pack ? !folder_is_published(path_base(taking->file))
                : key_is_private(key->args) || (has_blob && blob_may_be_by_hand(&blob)) ||
                      digest_set_has(&taking->beneath, usage_digest(key))) {
        inventory->kept++;
        return true;
    }
    AUTO_BUFFER struct buffer path = {0};
    if (key->arch.data)
        snprintf(taking->target.arch, ARCH_SIZE, "%.*s", SPAN_BRIEF(key->arch));
    if (taking->with_paths)
        key_path(NULL, key, taking->target.arch, false, &path);
    struct usage *usage = &inventory->cache->usage;
    return add_kernel(
        inventory,
        (struct stored_kernel){inventory, taking->file, NULL, key->id, store_key_digest(key),
                               usage_time_of(usage, usage_digest(key)), weight, false},
        buffer_span(&path), err);
}

static int last_first(const void *left, const void *right)
{
    const struct stored_kernel *a = left, *b = right;
    return (a->id < b->id) - (a->id > b->id);
}

/* A row has no time of its own. But in a database it is no younger than any that follows it. */
static void date_and_weigh(const struct stocktaking *taking, struct vector rows)
{
    const struct stamp *stamp = store_stamp(taking->store);
    int64_t latest = stamp_mtime(stamp) / SECOND, last_use = taking->inventory->cache->last_use;
    uint64_t used = (uint64_t)(stamp->size + stamp->wal_size) - inventory_slack(taking->store);
    vector_sort(&rows, last_first);
    for (size_t i = 0; i < rows.count; i++) {
        struct stored_kernel *kernel = rows.items[i];
        if (kernel->time && kernel->time < latest && !store_traits(taking->store)->immutable)
            latest = kernel->time;
        kernel->time = kernel->time ? kernel->time : latest;
        kernel->time = kernel->time < last_use ? kernel->time : last_use;
        kernel->size = (uint64_t)((double)kernel->size / (double)taking->weight * (double)used);
    }
}

static bool take_store(struct stocktaking *taking, struct error *err)
{
    struct inventory *inventory = taking->inventory;
    size_t first = inventory->kernels.count, kept = inventory->kept;
    AUTO(cleanup_store) struct store *store = store_snapshot(taking->file, err);
    target_from_file_name(taking->file, &taking->target);
    taking->store = store;
    taking->weight = 0;
    if (!store || !store_scan(store, take_row, taking, err)) {
        inventory->kernels.count = first;
        inventory->kept = kept;
        return false;
    }
    inventory->slack += inventory_slack(store);
    if (inventory->kernels.count > first)
        date_and_weigh(taking, (struct vector){inventory->kernels.items + first,
                                               inventory->kernels.count - first, 0});
    return inventory->kept > kept || vector_add(&inventory->whole, (char *)taking->file, err);
}

static bool take_stores(struct stocktaking *taking, struct error *err)
{
    struct inventory *inventory = taking->inventory;
    for (size_t i = 0; i < inventory->cache->stores.count; i++) {
        taking->file = inventory->cache->stores.items[i];
        /* A pack that is gone has been folded, and an empty database is being made. */
        if (take_store(taking, err) || err->code == ENOENT || err->cause == CAUSE_EMPTY)
            continue;
        if (err->code == ENOMEM)
            return false;
        log_warning("%s; left as it is", error_message(err).text);
        inventory->failed = true;
    }
    return true;
}

bool inventory_take(struct inventory *inventory, const struct model *model, bool with_paths,
                    struct error *err)
{
    const struct kernel_cache *cache = inventory->cache;
    struct stocktaking taking = {inventory, .with_paths = with_paths};
    if (cache->kind != CACHE_SHARED && cache->stores.count)
        find_keys_beneath(cache, model, &taking.beneath);
    bool taken = take_stores(&taking, err);
    digest_set_free(&taking.beneath);
    for (size_t i = 0; taken && i < cache->files.count; i++) {
        const char *file = cache->files.items[i];
        struct stat status;
        if (lstat(file, &status) == 0)
            taken =
                add_kernel(inventory,
                           (struct stored_kernel){inventory, file, .time = status.st_mtim.tv_sec,
                                                  .size = (uint64_t)status.st_size},
                           span_of(file), err);
    }
    return taken;
}
