#include "kdb/cache/contents.h"

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/run/config.h"
#include "share/records.h"
#include "tuning/edit.h"

struct key_count {
    struct contents *contents;
    struct target target; /* of a database */
    struct digest_set keys;
};

void contents_free(struct contents *contents)
{
    vector_free_items(&contents->gpus);
}

static bool add_gpu(struct vector *gpus, struct span arch, struct error *err)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (span_is(arch, gpus->items[i]))
            return true;
    return !target_is_arch(arch) || vector_adopt(gpus, strndup(arch.data, arch.size), err);
}

static bool count_key(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    struct key_count *count = context;
    struct store_key whole = *key;
    whole.arch = key->arch.data ? key->arch : span_of(count->target.arch);
    if (!key_is_private(key->args))
        digest_set_add(&count->keys, store_key_digest(&whole));
    return add_gpu(&count->contents->gpus, whole.arch, err);
}

static bool count_kernels(struct contents *contents, const struct kernel_cache *cache,
                          struct error *err)
{
    struct key_count count = {.contents = contents};
    bool counted = true;
    for (size_t i = 0; counted && i < cache->stores.count; i++) {
        target_from_file_name(cache->stores.items[i], &count.target);
        AUTO(cleanup_store) struct store *store = store_snapshot(cache->stores.items[i], err);
        if (store && store_scan(store, count_key, &count, err))
            continue;
        counted = err->code != ENOMEM;
        if (counted && err->cause != CAUSE_EMPTY && err->code != ENOENT)
            log_warning("%s; its kernels are not all counted", error_message(err).text);
    }
    contents->kernels = digest_set_count(&count.keys) + cache->files.count;
    digest_set_free(&count.keys);
    vector_sort(&contents->gpus, vector_text_order);
    return counted;
}

/* MIOpen 3.4.0. names its files "gfx942130.HIP.3_4_0_.ufdb.txt". */
static bool is_of_version(const char *name, const char *version)
{
    struct tuning_name parts;
    AUTO_FREE char *suffix = text_format("HIP.%s", version);
    for (char *at = suffix ? suffix + strlen("HIP.") : NULL; at && *at; at++)
        if (*at == '.')
            *at = '_';
    return suffix && tuning_name_parse(name, &parts) && span_is(parts.suffix, suffix);
}

static bool count_local_records(struct contents *contents, const struct kernel_cache *cache,
                                const struct model *model, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_FREE char *inside = allocated(path_join(cache->path, TUNING_IN_USERDB), err);
    bool has_own = inside && cache->kind == CACHE_RUN && access(inside, F_OK) == 0;
    const struct tuning_directory directory = {has_own ? inside : model->tuning,
                                               has_own ? inside : model->tuning_spelling,
                                               model->temporary};
    contents->has_records_inside = has_own;
    if (!inside || !tuning_list(&directory, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_TUNING_SET struct tuning_set set = {0};
        if ((has_own || (cache->version && is_of_version(names.items[i], cache->version))) &&
            !tuning_read_locked(&set, &directory, names.items[i], (struct tuning_listener){0}, err))
            return false;
        contents->records += tuning_count(&set);
    }
    return true;
}

void contents_count_records(struct contents *contents, const struct kernel_cache *cache,
                            const struct model *model)
{
    struct error err;
    AUTO(shared_records_free) struct shared_records shared = {0};
    if (cache->kind == CACHE_SHARED ? !share_records_read(cache->path, NULL, &shared, &err)
                                    : !count_local_records(contents, cache, model, &err))
        log_warning("%s; its records are not all counted", error_message(&err).text);
    contents->records += tuning_count(&shared.set);
    contents->has_records_inside |= cache->kind == CACHE_SHARED;
}

bool contents_count(struct contents *contents, const struct kernel_cache *cache,
                    const struct model *model, struct error *err)
{
    contents_count_records(contents, cache, model);
    return count_kernels(contents, cache, err);
}
