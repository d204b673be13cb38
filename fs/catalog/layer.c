/* Opening and closing the store behind a layer. */
#include "catalog/internal.h"

#include "base/log.h"
#include "base/path.h"
#include "catalog/private_key.h"

#include <stdio.h>

void layer_set_problem(struct layer *layer, const struct error *err)
{
    free(layer->problem);
    layer->problem = strdup(error_message(err).text);
    layer->problem_cause = err->cause;
    layer->problem_code = err->code == EINVAL ? EIO : err->code;
}

/* A user database that cannot be written is still read, and remembers why for those who try. */
static struct store *open_user_store(struct catalog *catalog, struct layer *layer,
                                     const struct source_file *file, struct error *err)
{
    if (catalog->read_only)
        return source_open_store(file, err);
    struct store *store = store_open(file->real, STORE_WRITABLE, err);
    if (store || (err->cause != CAUSE_UNREADABLE && err->code != EROFS && err->code != ENOSPC))
        return store;
    layer_set_problem(layer, err);
    layer->retry = err->code != EACCES && err->code != EROFS;
    return store_open(file->real, STORE_SHARED, err);
}

/* Puts a store for salvage in the place of the layer's. `err` says why it has none, if so. */
static void reopen_for_salvage(struct layer *layer, const struct error *err)
{
    bool refused = !layer->store;
    if (refused && err->cause != CAUSE_TRUNCATED && err->cause != CAUSE_DAMAGED &&
        err->cause != CAUSE_NOT_SQLITE)
        return;
    /* A snapshot would not last beside a program that writes. */
    if (!refused && store_is_shared(layer->store))
        return;
    struct error ignored;
    struct store *store = store_salvage(refused ? layer->real : store_path(layer->store), &ignored);
    if (!store)
        return;
    store_close(layer->store);
    layer->store = store;
    if (refused) {
        log_warning("%s", error_message(err).text);
        layer_set_problem(layer, err);
    }
}

struct clue {
    struct target *target;
    bool has_rows;
};

static bool take_arch_from_private_key(void *context, const struct store_key *key,
                                       const struct object_info *info, struct error *err)
{
    (void)info;
    struct clue *clue = context;
    clue->has_rows = true;
    AUTO(private_key_fields_free) struct private_key_fields fields = {0};
    if (!private_key_parse(key, &fields, err) || !target_is_arch(buffer_span(&fields.arch)))
        return true;
    snprintf(clue->target->arch, ARCH_SIZE, "%s", fields.arch.data);
    return refuse(err, ECANCELED);
}

static bool find_target(struct layer *layer, struct error *err)
{
    if (!store_traits(layer->store)->one_arch ||
        target_of_store(layer->store, layer->path, &layer->target, err))
        return true;
    /* A user database under any name may hold only plain files, or nothing yet. */
    layer->target = (struct target){0};
    struct clue clue = {.target = &layer->target};
    struct error ignored;
    bool scanned = store_scan(layer->store, take_arch_from_private_key, &clue, &ignored);
    return layer->target.arch[0] || (layer->user && scanned && !clue.has_rows);
}

static bool may_pass(const struct layer *layer, const struct error *err)
{
    /* MIOpen makes its database empty, and the first commit may not change the file's stamp. */
    return err->code == EBUSY || err->code == ESTALE || err->code == ENOMEM ||
           err->code == EMFILE || err->code == ENFILE || layer->blank ||
           (layer->user && err->cause == CAUSE_UNREADABLE && err->code != EACCES);
}

static void layer_free(struct layer *layer)
{
    store_close(layer->store);
    free(layer->path);
    free(layer->real);
    free(layer->problem);
    free(layer);
}

struct layer *layer_open(struct catalog *catalog, const struct source_file *file, bool user,
                         struct error *err)
{
    struct layer *layer = allocated(calloc(1, sizeof *layer), err);
    if (!layer)
        return NULL;
    layer->references = 1;
    layer->user = user;
    layer->companion = user && userdb_is_companion(catalog->userdb, file->path);
    layer->changeable = user || path_has_extension(file->path, ".ukdb");
    layer->stamp = file->stamp;
    layer->replaceable = file->replaceable && !user;
    layer->published = file->published;
    layer->path = allocated(strdup(file->path), err);
    layer->real = allocated(strdup(file->real), err);
    if (!layer->path || !layer->real) {
        layer_free(layer);
        return NULL;
    }
    if (catalog->shared && !audience_of_file(file->real, &file->stamp, &layer->audience))
        layer->audience = AUDIENCE_NOBODY;
    layer->store = catalog->frozen ? source_open_frozen(file, err)
                   : user          ? open_user_store(catalog, layer, file, err)
                                   : source_open_store(file, err);
    if (catalog->salvage)
        reopen_for_salvage(layer, err);
    layer->changeable |= layer->store && store_traits(layer->store)->edited_in_place;
    if (layer->store && find_target(layer, err))
        return layer;
    store_close(STEAL(layer->store));
    layer_set_problem(layer, err);
    layer->blank = err->cause == CAUSE_EMPTY && (user || (layer->changeable && catalog->no_wait));
    layer->retry = may_pass(layer, err);
    return layer;
}

void layer_unref(struct catalog *catalog, struct layer *layer)
{
    if (--layer->references == 0)
        SLIST_INSERT_HEAD(&catalog->dead_layers, layer, in_dead);
}

void layers_close_dead(struct catalog *catalog)
{
    lock_take(&catalog->lock);
    struct layer *layer = SLIST_FIRST(&catalog->dead_layers);
    SLIST_INIT(&catalog->dead_layers);
    lock_release(&catalog->lock);
    for (struct layer *next; layer; layer = next) {
        next = SLIST_NEXT(layer, in_dead);
        layer_free(layer);
    }
}
