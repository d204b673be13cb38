#include "catalog/internal.h"

#include "base/clock.h"
#include "catalog/user.h"
#include "catalog/watch.h"
#include "source/own_cache.h"
#include "source/sysdb.h"

static bool open_userdb(struct catalog *catalog, const struct catalog_config *config,
                        struct error *err)
{
    const char *path = config->userdb ? config->userdb : source_default_userdb(catalog->source);
    const struct model *model = source_model(catalog->source);
    if (!path || (catalog->read_only && !model && access(path, F_OK) != 0))
        return true;
    const struct userdb_config place = {path, config->mountpoint, catalog->read_only,
                                        config->follow_miopen || model, model};
    catalog->userdb = userdb_open(&place, err);
    return catalog->userdb != NULL;
}

/* A file that SOURCE names must be usable, also when it is the user database. */
static bool check_named_files(const struct catalog *catalog, struct error *err)
{
    const struct vector *files = source_files(catalog->source);
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        const struct layer *layer = file->named ? user_layer_of_file(catalog, file) : NULL;
        if (!layer || layer->store || layer->awaited || catalog->salvage)
            continue;
        /* A database that MIOpen is writing is no wrong input. */
        bool may_pass = layer->problem_code == ESTALE || layer->problem_code == EBUSY;
        return fail(err, may_pass ? layer->problem_code : EINVAL, "%s",
                    layer->problem ? layer->problem : file->path);
    }
    return true;
}

static bool has_or_awaits_store(const struct catalog *catalog)
{
    const struct layer *layer;
    for (size_t i = 0; (layer = catalog_layer(catalog, i)); i++)
        if (layer->store || layer->awaited)
            return true;
    return false;
}

static bool load(struct catalog *catalog, const struct catalog_config *config, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec narrowed = {0};
    if (config->follow_miopen && !own_cache_narrow(config->spec, &narrowed, err))
        return false;
    catalog->source =
        source_open(config->follow_miopen ? &narrowed : config->spec, config->mountpoint, err);
    if (!catalog->source || !source_set_sysdb(catalog->source, config->sysdb, err) ||
        !sysdb_choose(&catalog->sysdb, config->sysdb, source_directories(catalog->source), err) ||
        !open_userdb(catalog, config, err))
        return false;
    if (catalog->dormant)
        return true;
    if (!refresh_first(catalog, err) || !check_named_files(catalog, err))
        return false;
    if (has_or_awaits_store(catalog) || catalog_is_writable(catalog) || config->userdb)
        return true;
    AUTO_FREE char *source = allocated(source_spec_print(config->spec), err);
    if (source && config->spec->count == 1 && config->spec->parts[0].kind == SOURCE_LIBS)
        return fail_at(err, ENOENT, source, "no file there has code for an AMD GPU");
    return source &&
           fail_at(err, ENOENT, source,
                   "no kernel store there (.kdb, .ukdb, .kdbz, or a compressed .kdb)" REMEDY
                   "name one%s",
                   error_wording(", or start an empty cache with -o userdb=DIR", ""));
}

struct catalog *catalog_open(const struct catalog_config *config, struct error *err)
{
    AUTO(cleanup_catalog) struct catalog *catalog = allocated(malloc(sizeof *catalog), err);
    if (!catalog)
        return NULL;
    *catalog = (struct catalog){
        .read_only = config->read_only,
        .shared = config->shared,
        .salvage = config->salvage,
        .frozen = config->frozen,
        .no_wait = config->no_wait || config->mountpoint,
        .cu = config->cu,
        .dormant = config->dormant,
        .wake_lock = LOCK_INITIALIZER(RANK_WAKE),
        .lock = LOCK_INITIALIZER(RANK_CATALOG),
        .write_lock = LOCK_INITIALIZER(RANK_WRITE),
        .refresh_lock = LOCK_INITIALIZER(RANK_REFRESH),
        .watcher.wake = PTHREAD_COND_INITIALIZER,
        .user = {.user = true},
    };
    cache_init(&catalog->cache, config->cache_size);
    return entries_init(catalog, err) && keys_init(catalog, err) && load(catalog, config, err)
               ? STEAL(catalog)
               : NULL;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    catalog_stop_watching(catalog);
    catalog->observer = NULL;
    stack_free(catalog, &catalog->user);
    stack_free(catalog, &catalog->system);
    layers_close_dead(catalog);
    entries_free(catalog);
    keys_free(catalog);
    if (catalog->userdb)
        userdb_close(catalog->userdb);
    if (catalog->source)
        source_close(catalog->source);
    vector_free_items(&catalog->sysdb);
    free(catalog->user_directory);
    free(catalog);
}

bool catalog_is_writable(const struct catalog *catalog)
{
    return catalog->userdb && !catalog->read_only;
}

bool catalog_has_user_database(struct catalog *catalog)
{
    GUARD(&catalog->lock);
    for (size_t i = 0; i < catalog->system.layers.count; i++)
        if (((struct layer *)catalog->system.layers.items[i])->changeable)
            return true;
    return catalog->userdb != NULL;
}

char *catalog_user_directory(struct catalog *catalog)
{
    GUARD(&catalog->lock);
    return catalog->user_directory ? strdup(catalog->user_directory) : NULL;
}

const char *catalog_other_mode(const struct catalog *catalog, const char *arch)
{
    return catalog->userdb ? userdb_other_mode(catalog->userdb, arch) : NULL;
}

const struct vector *catalog_sysdb(const struct catalog *catalog)
{
    return &catalog->sysdb;
}

struct catalog_stats catalog_stats(struct catalog *catalog)
{
    GUARD(&catalog->lock);
    struct catalog_stats stats = catalog->stats;
    stats.cache_bytes = catalog->cache.bytes;
    const struct layer *layer;
    for (size_t i = 0; (layer = catalog_layer(catalog, i)); i++) {
        stats.stores += layer->store != NULL;
        stats.store_bytes += layer->store ? (uint64_t)layer->stamp.size : 0;
    }
    return stats;
}
