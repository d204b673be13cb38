#include "catalog/internal.h"

#include "base/clock.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "source/folder.h"

/* One file of the new list. */
struct slot {
    const struct source_file *file;
    struct layer *old; /* at the same path, or NULL */
    bool reused, opened;
    bool vanished; /* a replaceable file that went before it could be read */
};

/* Both lists are in the same order, so the search starts after the last match. */
static struct layer *find_layer(const struct stack *stack, const char *path, size_t *from)
{
    for (size_t n = 0; n < stack->layers.count; n++) {
        size_t i = (*from + n) % stack->layers.count;
        struct layer *layer = stack->layers.items[i];
        if (strcmp(layer->path, path) == 0) {
            *from = i + 1;
            return layer;
        }
    }
    return NULL;
}

struct layer *stack_find(const struct stack *stack, const char *path)
{
    return find_layer(stack, path, &(size_t){0});
}

static bool is_current(struct layer *layer, const struct source_file *file)
{
    if (layer->retry || layer->absences || strcmp(layer->real, file->real) != 0)
        return false;
    if (!layer->store || !store_is_shared(layer->store))
        return stamp_equal(&layer->stamp, &file->stamp);
    enum store_change change = store_check(layer->store);
    layer->needs_scan |= change == STORE_EDITED;
    /* The first rows of a database with no arch in its name tell which it is. */
    return change == STORE_SAME || (change == STORE_EDITED && layer->target.arch[0]);
}

static bool match_layers(const struct stack *stack, const struct vector *files, struct slot *slots)
{
    size_t from = 0;
    bool same = files->count == stack->layers.count;
    for (size_t i = 0; i < files->count; i++) {
        struct slot *slot = &slots[i];
        slot->file = files->items[i];
        slot->old = find_layer(stack, slot->file->path, &from);
        slot->reused = slot->old && is_current(slot->old, slot->file);
        same &= slot->reused;
    }
    return same;
}

static void rank_layers(struct catalog *catalog, struct stack *stack, const struct slot *slots,
                        size_t count)
{
    GUARD(&catalog->lock);
    for (size_t i = 0; i < stack->layers.count; i++) {
        struct layer *layer = stack->layers.items[i];
        layer->leaving = true;
        layer->absences += layer->replaceable && layer->store;
    }
    for (size_t i = 0; i < count; i++) {
        if (slots[i].old) {
            slots[i].old->absences = 0;
            slots[i].old->rank = i;
            slots[i].old->leaving = !slots[i].reused;
        }
    }
}

static bool fill_layer(struct catalog *catalog, struct layer *layer, struct error *err)
{
    if (!layer->store)
        return false;
    if (catalog_is_opening(catalog)) {
        int64_t mtime = stamp_mtime(&layer->stamp);
        GUARD(&catalog->lock);
        catalog->loading_mtime = mtime ? mtime : 1;
    }
    size_t rows = store_estimate(layer->store);
    lock_take(&catalog->lock);
    table_reserve(&catalog->entries, rows);
    table_reserve(&catalog->args, rows);
    lock_release(&catalog->lock);
    if (layer_scan(catalog, layer, err))
        return true;
    layer_set_problem(layer, err);
    layer->retry = true;
    return false;
}

static void warn_of(const struct layer *layer, const struct layer *old, const struct error *err)
{
    bool logged = old && old->problem && old->problem_code == layer->problem_code &&
                  old->problem_cause == layer->problem_cause;
    if (!logged && !layer->blank)
        log_warning("%s", error_message(err).text);
}

/* The layer for a slot, or NULL. Sets `fatal`, with `err`, if the catalog must not open. */
static struct layer *replace_layer(struct catalog *catalog, struct stack *stack, struct slot *slot,
                                   size_t rank, bool *fatal, struct error *err)
{
    struct layer *layer = layer_open(catalog, slot->file, stack->user, err);
    if (layer) {
        layer->rank = rank;
        layer->chosen = layer->store && slot->old && slot->old->chosen;
        if (fill_layer(catalog, layer, err))
            return layer;
    }
    bool gone = err->code == ENOENT || err->code == ESTALE;
    slot->vanished = layer && gone && layer->replaceable;
    bool awaited = layer && layer->changeable && catalog->no_wait &&
                   (gone || layer->blank || err->code == EBUSY);
    if (layer) {
        layer->awaited = awaited;
        layer->retry |= slot->vanished || awaited;
    }
    bool required = slot->file->named && !stack->user && !catalog->salvage && !awaited;
    *fatal = catalog_is_opening(catalog) && (required || err->code == ENOMEM || err->code == EINTR);
    if (layer && !*fatal && !gone && !awaited)
        warn_of(layer, slot->old, err);
    bool keep_old = slot->old && slot->old->store && (!layer || (layer->retry && !layer->blank));
    stack->unsettled |= !layer || keep_old;
    if (!keep_old)
        return layer;
    /* Until the trouble passes, the old rows are better than none. */
    if (layer)
        layer_drop(catalog, layer);
    GUARD(&catalog->lock);
    slot->old->leaving = false;
    slot->old->retry = true;
    slot->old->locked = err->code == EBUSY;
    return slot->old;
}

static void install(struct catalog *catalog, struct stack *stack, struct vector *layers)
{
    struct vector old = stack->layers;
    lock_take(&catalog->lock);
    stack->layers = *layers;
    lock_release(&catalog->lock);
    /* Lowest precedence first, so that no hidden row comes to the top in between. */
    for (size_t i = old.count; i-- > 0;) {
        struct layer *layer = old.items[i];
        if (layer->leaving && !layer->absences)
            layer_drop(catalog, layer);
    }
    vector_free(&old);
}

/*
 * A listing can lack both a replaceable file and the one that took its kernels: see SOURCE_PACKS.
 * So its rows stay until a second listing lacks it too, and all of that one could be opened.
 */
static void keep_absent_layers(struct stack *stack, bool vanished, struct vector *layers)
{
    stack->doubtful = vanished;
    for (size_t i = 0; i < stack->layers.count; i++) {
        struct layer *layer = stack->layers.items[i];
        if (layer->absences == 1 || (layer->absences && vanished)) {
            layers->items[layers->count++] = layer;
            stack->doubtful = true;
        } else {
            layer->absences = 0;
        }
    }
    stack->unsettled |= stack->doubtful;
}

bool stack_sync(struct catalog *catalog, struct stack *stack, const struct vector *files,
                bool *reshaped, struct error *err)
{
    size_t count = files->count, room = count + stack->layers.count + 1;
    AUTO_FREE struct slot *slots = allocated(calloc(count + 1, sizeof *slots), err);
    AUTO_FREE void **items = allocated(calloc(room, sizeof *items), err);
    stack->unsettled = !slots || !items;
    if (stack->unsettled || match_layers(stack, files, slots))
        return !stack->unsettled;

    *reshaped = true;
    rank_layers(catalog, stack, slots, count);
    for (size_t i = 0; i < stack->layers.count; i++) {
        struct layer *layer = stack->layers.items[i];
        if (layer->leaving && layer->store)
            store_retire(layer->store);
    }
    bool fatal = false;
    /* Of two libraries with one name, the first to be read gets the plain paths. */
    for (size_t i = 0; i < count && !fatal; i++) {
        slots[i].opened = !slots[i].reused && !folder_is_store(path_base(slots[i].file->path)) &&
                          store_has_device_code(slots[i].file->real);
        if (slots[i].opened)
            items[i] = replace_layer(catalog, stack, &slots[i], i, &fatal, err);
    }
    /* The others lowest precedence first, so that each row goes to the head of its list. */
    for (size_t i = count; i-- > 0 && !fatal;)
        if (!slots[i].opened)
            items[i] = slots[i].reused ? slots[i].old
                                       : replace_layer(catalog, stack, &slots[i], i, &fatal, err);

    struct vector layers = {.items = STEAL(items), .capacity = room};
    bool vanished = false;
    for (size_t i = 0; i < count; i++) {
        vanished |= slots[i].vanished;
        if (layers.items[i])
            layers.items[layers.count++] = layers.items[i];
    }
    keep_absent_layers(stack, vanished, &layers);
    install(catalog, stack, &layers);
    return !fatal;
}

/* No stamp shows a chmod of a directory on the way. */
static void check_audience(struct catalog *catalog, struct layer *layer)
{
    if (!catalog->shared || clock_steady() < layer->audience_due)
        return;
    bool remote = filesystem_network_kind(layer->real) || filesystem_is_fuse(layer->real);
    layer->audience_due = clock_steady() + (remote ? 60 : 1) * SECOND;
    struct audience now;
    if (!audience_of_file(layer->real, &layer->stamp, &now) || audience_equal(now, layer->audience))
        return;
    GUARD(&catalog->lock);
    layer->audience = now;
    for (struct row *row = LIST_FIRST(&layer->rows); row; row = LIST_NEXT(row, in_layer))
        entry_changed(catalog, row->entry, NULL);
}

static bool needs_whole_scan(struct catalog *catalog, struct layer *layer, bool thorough)
{
    if (layer->missed || (layer->scan_due && (thorough || clock_steady() > layer->scan_due)))
        return true;
    return layer->needs_scan && (thorough || !layer_scan_new(catalog, layer));
}

void stack_scan(struct catalog *catalog, struct stack *stack, bool thorough)
{
    for (size_t i = 0; i < stack->layers.count; i++) {
        struct layer *layer = stack->layers.items[i];
        check_audience(catalog, layer);
        struct error err; /* The layer still needs a scan then, and gets it next time. */
        if (!layer->store || !needs_whole_scan(catalog, layer, thorough) ||
            !layer_scan(catalog, layer, &err) || !atomic_exchange(&layer->missed, false))
            continue;
        /* It can be read again, so images that lack its rows are out of date. */
        GUARD(&catalog->lock);
        if (layer->shown_arch)
            layer->shown_arch->generation++;
    }
}

bool stack_needs_sync(const struct stack *stack)
{
    for (size_t i = 0; i < stack->layers.count; i++) {
        const struct layer *layer = stack->layers.items[i];
        if (layer->retry || (layer->store && store_is_shared(layer->store)))
            return true;
    }
    return stack->unsettled;
}

void stack_free(struct catalog *catalog, struct stack *stack)
{
    for (size_t i = 0; i < stack->layers.count; i++)
        layer_drop(catalog, stack->layers.items[i]);
    vector_free(&stack->layers);
}
