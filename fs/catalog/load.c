/*
 * Brings a layer's rows in line with its store. Rows are added before any is removed, so a file
 * that is being replaced never vanishes in between.
 */
#include "catalog/internal.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/log.h"
#include "catalog/private_key.h"

#include <inttypes.h>
#include <stdio.h>

/* Below this, a whole scan costs next to nothing. Above it, they take 1% of the time at most. */
#define LARGE_STORE (4 * MIB)
#define SCAN_DELAY (60 * SECOND)
#define SCAN_SHARE 100

struct load {
    struct catalog *catalog;
    struct layer *layer;
    struct arch *arch; /* of the last row */
    struct args *args; /* likewise, with a reference: neighbours share them, and md5 is slow */
    struct span args_text;
    bool only_new;
    size_t added, replaced; /* of the layer's rows */
    size_t skipped;
    struct error why_skipped;
};

/* Where a stored row belongs. */
struct place {
    struct entry *entry;
    struct private_key *private_key;
};

static bool find_arch(struct load *load, const struct store_key *key, struct error *err)
{
    struct span name = key->arch.data ? key->arch : span_of(load->layer->target.arch);
    if (load->arch && span_is(name, load->arch->name))
        return true;
    if (!target_is_arch(name) && !(key->directory.data && gpu_is_generic(name)))
        return fail(err, EINVAL, "\"%.*s\" is no arch", SPAN_BRIEF(name));
    char text[ARCH_SIZE] = {0};
    memcpy(text, name.data, name.size);
    GUARD(&load->catalog->lock);
    args_unref(load->catalog, STEAL(load->args));
    load->arch = keys_arch(load->catalog, text, err);
    if (load->arch && !load->layer->user && load->layer->target.cu)
        load->arch->store_cu = load->layer->target.cu;
    return load->arch != NULL;
}

static bool place_kernel(struct load *load, const struct store_key *key, struct place *place,
                         struct error *err)
{
    struct catalog *catalog = load->catalog;
    struct stem stem = stem_of(key->name);
    bool same_args = load->args && span_equal(load->args_text, key->args);
    struct md5 md5 = same_args ? (struct md5){0} : md5_of_args(load->arch->name, key->args);
    GUARD(&catalog->lock);
    if (!same_args) {
        args_unref(catalog, load->args);
        load->args = args_ref(keys_learn_args(catalog, load->arch, key->args, md5, err));
        load->args_text = args_text(load->args);
    }
    if (!load->args ||
        (stem_is_cut(span_of(stem.text)) && !keys_learn_name(catalog, key->name, err)))
        return false;
    place->entry = entry_make_kernel(catalog, stem.text, load->args, err);
    return place->entry != NULL;
}

static bool place_private(struct load *load, const struct store_key *key, struct place *place,
                          struct error *err)
{
    struct catalog *catalog = load->catalog;
    AUTO(private_key_fields_free) struct private_key_fields fields = {0};
    if (!private_key_parse(key, &fields, err))
        return false;
    GUARD(&catalog->lock);
    place->private_key = private_key_restore(catalog, load->arch, key, &fields, err);
    if (!place->private_key)
        return false;
    place->entry = entry_make_path(catalog, load->arch->entry, buffer_span(&fields.path), err);
    if (!place->entry && err->code != ENOMEM)
        return fail(err, EINVAL, "a %s row whose path is not valid", PRIVATE_KEY_PREFIX);
    return place->entry != NULL;
}

/* Past the directories that it shares with `other`, which may be spelled in any way. */
static const char *own_part(const char *path, const char *other)
{
    const char *part = path;
    for (; *path && *path == *other; path++, other++)
        part = *path == '/' ? path + 1 : part;
    return part;
}

/*
 * What tells this file from one that has the entry already, or NULL. A file that takes the place of
 * an older one of its own path does not count. Under the lock.
 */
static const char *tell_from_rival(const struct load *load, const struct entry *entry, int64_t id)
{
    for (const struct row *row = entry->rows; row; row = row->next)
        if (row->layer == load->layer ? row->id != id
                                      : strcmp(row->layer->path, load->layer->path) != 0)
            return own_part(load->layer->path, row->layer->path);
    return NULL;
}

static bool make_foreign_entry(struct load *load, const struct store_key *key, const char *mark,
                               struct place *place, const char **difference, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    naming_foreign(store_traits(load->layer->store)->directory, key, load->arch->name, mark, &path);
    if (!buffer_ok(&path, err))
        return false;
    GUARD(&load->catalog->lock);
    entry_unref(load->catalog, STEAL(place->entry));
    place->entry = entry_make_path(load->catalog, load->arch->entry, buffer_span(&path), err);
    *difference = place->entry ? tell_from_rival(load, place->entry, key->id) : NULL;
    return place->entry != NULL;
}

static bool place_foreign(struct load *load, const struct store_key *key, struct place *place,
                          struct error *err)
{
    const char *difference;
    place->private_key = private_key_of(key, err);
    if (!place->private_key || !make_foreign_entry(load, key, "", place, &difference, err))
        return false;
    if (!difference || !store_traits(load->layer->store)->names_directories)
        return true;
    /* Two files of one name are no versions of one kernel, so neither hides the other. */
    char mark[32];
    snprintf(mark, sizeof mark, "~%08" PRIx32,
             (uint32_t)digest_of(span_of(difference), (uint64_t)key->id));
    return make_foreign_entry(load, key, mark, place, &difference, err);
}

static bool find_place(struct load *load, const struct store_key *key, struct place *place,
                       struct error *err)
{
    if (!find_arch(load, key, err))
        return false;
    if (store_is_foreign(store_traits(load->layer->store)))
        return place_foreign(load, key, place, err);
    return (span_starts(key->args, PRIVATE_KEY_PREFIX) ? place_private : place_kernel)(load, key,
                                                                                       place, err);
}

static struct row *find_row(const struct load *load, const struct place *place, int64_t id)
{
    for (struct row *row = place->entry->rows; row; row = row->next) {
        if (row->layer != load->layer)
            continue;
        if (row->id < id)
            break;
        if (row->id == id && !row->private_key == !place->private_key &&
            (!row->private_key || span_equal(row->private_key->args, place->private_key->args)))
            return row;
    }
    return NULL;
}

/* Only a file whose size and md5 someone has seen can be seen to change, so only those are read. */
static bool needs_measuring(struct load *load, const struct place *place, int64_t id)
{
    GUARD(&load->catalog->lock);
    struct row *row = find_row(load, place, id);
    if (!row)
        row = place->entry->rows;
    return row && row->measured;
}

static bool has_info(const struct row *row, const struct object_info *info)
{
    if (!info || row->damaged)
        return !info && row->damaged;
    return row->info.size == info->size && md5_equal(row->info.md5, info->md5);
}

/* A NULL `info` with `measured` means damage. */
static bool record(struct load *load, struct place *place, int64_t id, bool measured,
                   const struct object_info *info, struct error *err)
{
    struct catalog *catalog = load->catalog;
    GUARD(&catalog->lock);
    struct row *old = find_row(load, place, id);
    if (old && (!measured || !old->measured || has_info(old, info))) {
        old->seen = !load->only_new;
        return true;
    }
    for (const struct row *other = place->entry->rows; other; other = other->next)
        load->replaced += other->layer == load->layer;
    load->added++;
    struct row *row =
        row_new(catalog, place->entry, load->layer, id, STEAL(place->private_key), err);
    if (!row)
        return false;
    if (measured)
        row_set_info(row, info);
    row->seen = !load->only_new;
    row_replace(catalog, old, row);
    row_unref(catalog, row);
    return true;
}

static bool measure_and_record(struct load *load, const struct store_key *key,
                               const struct object_info *info, struct place *place,
                               struct error *err)
{
    if (info || !needs_measuring(load, place, key->id))
        return record(load, place, key->id, info != NULL, info, err);
    struct object_info found;
    if (store_measure(load->layer->store, key, &found, err))
        return record(load, place, key->id, true, &found, err);
    /* Within one snapshot, a row can be missing only through damage. */
    return (store_error_is_damage(err) || err->code == ESTALE) &&
           record(load, place, key->id, true, NULL, err);
}

static bool visit(void *context, const struct store_key *key, const struct object_info *info,
                  struct error *err)
{
    struct load *load = context;
    struct place place = {0};
    load->layer->last_id = key->id > load->layer->last_id ? key->id : load->layer->last_id;
    bool placed = find_place(load, key, &place, err);
    if (!placed && load->skipped++ == 0)
        load->why_skipped = *err;
    bool go_on = placed ? measure_and_record(load, key, info, &place, err) : err->code != ENOMEM;
    GUARD(&load->catalog->lock);
    private_key_free(load->catalog, place.private_key);
    entry_unref(load->catalog, place.entry);
    return go_on;
}

static void finish_rows(struct load *load, bool drop_unseen)
{
    struct catalog *catalog = load->catalog;
    GUARD(&catalog->lock);
    args_unref(catalog, load->args);
    for (struct row *row = LIST_FIRST(&load->layer->rows), *next; row; row = next) {
        next = LIST_NEXT(row, in_layer);
        if (row->seen || !drop_unseen)
            row->seen = false;
        else
            row_replace(catalog, row, NULL);
    }
}

/* An arch has its directory as soon as it has a store, rows or not. */
static bool show_arch(struct load *load, struct error *err)
{
    if (!load->layer->target.arch[0] || load->layer->shown_arch)
        return true;
    if (!find_arch(load, &(struct store_key){0}, err))
        return false;
    GUARD(&load->catalog->lock);
    load->layer->shown_arch = load->arch;
    load->arch->entry->folder->occupants++;
    entry_changed(load->catalog, load->arch->entry, NULL);
    return true;
}

bool layer_scan(struct catalog *catalog, struct layer *layer, struct error *err)
{
    struct load load = {.catalog = catalog, .layer = layer};
    int64_t start = clock_steady();
    layer->last_id = layer->scan_due = 0;
    bool whole = show_arch(&load, err) && store_scan(layer->store, visit, &load, err);
    bool damaged = !whole && err->code == EIO && err->cause == CAUSE_DAMAGED;
    finish_rows(&load, whole || damaged);
    layer->needs_scan = !whole && !damaged;
    layer->locked = !whole && err->code == EBUSY;
    layer->edited_at = clock_steady();
    layer->scan_time = layer->edited_at - start;
    layer->last_id = whole ? layer->last_id : 0;
    if (damaged && !layer->problem) {
        error_remedy(err, "the kernels that can be reached are served%s",
                     store_is_foreign(store_traits(layer->store)) ? ""
                                                                  : "; restore it from a copy");
        log_warning("%s", error_message(err).text);
        layer_set_problem(layer, err);
    }
    if (load.skipped > layer->skipped && !layer->needs_scan)
        log_warning("%s: left out %zu rows: %s", layer->path, load.skipped,
                    error_message(&load.why_skipped).text);
    layer->skipped = load.skipped;
    return !layer->needs_scan;
}

bool layer_scan_new(struct catalog *catalog, struct layer *layer)
{
    struct stamp now;
    if (layer->last_id <= 0 || !stamp_take(layer->real, &now) || now.size < (off_t)LARGE_STORE)
        return false;
    struct load load = {.catalog = catalog, .layer = layer, .only_new = true};
    struct error ignored; /* The whole scan meets the same trouble. */
    bool scanned = store_scan_after(layer->store, layer->last_id, visit, &load, &ignored);
    GUARD(&catalog->lock);
    args_unref(catalog, load.args);
    if (!scanned || !load.added || load.replaced || load.skipped)
        return false;
    layer->needs_scan = false;
    layer->edited_at = clock_steady();
    if (!layer->scan_due)
        layer->scan_due = layer->edited_at + SCAN_DELAY + SCAN_SHARE * layer->scan_time;
    return true;
}

void layer_choose(struct catalog *catalog, struct layer *layer, bool chosen)
{
    GUARD(&catalog->lock);
    if (layer->chosen == chosen)
        return;
    layer->chosen = chosen;
    /* Listing a row again puts it at the head of the layer's list, behind this walk. */
    for (struct row *row = LIST_FIRST(&layer->rows), *next; row; row = next) {
        next = LIST_NEXT(row, in_layer);
        row_replace(catalog, row, row);
    }
}

void layer_drop(struct catalog *catalog, struct layer *layer)
{
    if (layer->store)
        store_retire(layer->store);
    GUARD(&catalog->lock);
    while (!LIST_EMPTY(&layer->rows)) {
        row_replace(catalog, LIST_FIRST(&layer->rows), NULL);
        /* A large store takes a while, so let readers in. */
        lock_release(&catalog->lock);
        lock_take(&catalog->lock);
    }
    layer->chosen = false;
    if (layer->shown_arch) {
        layer->shown_arch->entry->folder->occupants--;
        entry_changed(catalog, layer->shown_arch->entry, NULL);
    }
    layer_unref(catalog, layer);
}
