#include "catalog/edit.h"

#include "base/log.h"
#include "base/text.h"
#include "catalog/internal.h"
#include "catalog/query.h"
#include "catalog/transaction.h"
#include "catalog/user.h"
#include "store/sqlite/writer.h"

#include <stdio.h>

/* References that are dropped at the end of a block that does not hold the lock. */
struct change {
    struct catalog *catalog;
    struct entry *to;
    struct row *draft;
};

static void change_free(struct change *change)
{
    GUARD(&change->catalog->lock);
    entry_unref(change->catalog, change->to);
    row_unref(change->catalog, change->draft);
}

static bool commit(struct edit *edit, struct error *err)
{
    if (!edit_commit(edit, err))
        return false;
    GUARD(&edit->catalog->lock);
    edit_publish(edit, NULL);
    return true;
}

void new_kernel_free(struct new_kernel *kernel)
{
    buffer_free(&kernel->object);
    buffer_free(&kernel->path);
    buffer_free(&kernel->store);
}

/* With a reference. */
static struct entry *make_entry(struct catalog *catalog, const struct new_kernel *kernel,
                                struct error *err)
{
    struct md5 md5 = md5_of_args(kernel->arch, kernel->args);
    GUARD(&catalog->lock);
    struct arch *arch = keys_arch(catalog, kernel->arch, err);
    struct args *args = arch ? keys_learn_args(catalog, arch, kernel->args, md5, err) : NULL;
    const struct kernel_name *name = args ? keys_learn_name(catalog, kernel->name, err) : NULL;
    return name ? entry_make_kernel(catalog, name->stem, args, err) : NULL;
}

bool catalog_put(struct catalog *catalog, struct new_kernel *kernel, struct error *err)
{
    struct key_hint hint = {0};
    if (kernel->check)
        hint.flaw = object_flaw(buffer_span(&kernel->object), kernel->arch, &hint.gpu);
    AUTO(blob_free) struct blob blob = {0};
    AUTO(change_free) struct change change = {.catalog = catalog};
    if (!blob_encode(&kernel->object, kernel->by_hand, &blob, err) ||
        !(change.to = make_entry(catalog, kernel, err)))
        return false;
    AUTO(edit_close) struct edit edit = edit_open(catalog);
    if (!edit_begin(&edit, entry_arch(change.to), kernel->durable, edit_deadline(), err))
        return false;
    entry_path(change.to, &kernel->path);
    buffer_add_text(&kernel->store, edit.layer->path);
    return buffer_ok(&kernel->path, err) && buffer_ok(&kernel->store, err) &&
           edit_put(&edit, change.to, &blob, &hint, err) && commit(&edit, err);
}

bool catalog_remove(struct catalog *catalog, const struct kernel *kernel, struct error *err)
{
    const struct row *row = (const struct row *)kernel;
    lock_take(&catalog->lock);
    bool is_users = row_is_user(row);
    lock_release(&catalog->lock);
    AUTO(edit_close) struct edit edit = edit_open(catalog);
    return (is_users || refuse(err, EROFS)) &&
           edit_begin(&edit, entry_arch(row->entry), true, edit_deadline(), err) &&
           edit_remove(&edit, row->entry, err) && commit(&edit, err);
}

/* SQLite reuses ids, so a good row may have taken a bad one's while we waited for the lock. */
static bool is_still_bad(struct catalog *catalog, const struct row *row)
{
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    struct error err;
    if (row_read_once(catalog, row, true, &blob, &err) &&
        (blob.rejection || store_decode(row->layer->store, &blob, &object, &err)))
        return blob.rejection != NULL;
    return store_error_is_damage(&err);
}

/* A free name in ASIDE_DIRECTORY, with a reference. Under the lock. */
static struct entry *make_aside_entry(struct catalog *catalog, const struct entry *from,
                                      struct error *err)
{
    char path[sizeof ASIDE_DIRECTORY + FILE_NAME_MAX + 1];
    snprintf(path, sizeof path, ASIDE_DIRECTORY "/%.255s", from->name);
    for (unsigned copy = 2;; copy++) {
        struct entry *to = entry_make_path(catalog, entry_arch(from)->entry, span_of(path), err);
        if (!to || to->kind == ENTRY_ABSENT)
            return to;
        entry_unref(catalog, to);
        snprintf(path, sizeof path, ASIDE_DIRECTORY "/%.240s.%u", from->name, copy);
    }
}

static bool move_aside(struct edit *edit, struct row *row, struct error *err)
{
    struct catalog *catalog = edit->catalog;
    AUTO(change_free) struct change change = {.catalog = catalog};
    struct key_hint hint;
    {
        GUARD(&catalog->lock);
        change.draft = row->entry->rows->private_key ? row_ref(row->entry->rows) : NULL;
        change.to = make_aside_entry(catalog, row->entry, err);
        if (!change.to || !row_key_hint(catalog, row, &hint, err))
            return false;
    }
    /* A move clears its path, so the draft is put back. */
    AUTO(blob_free) struct blob draft = {0};
    return (!change.draft || row_read_once(catalog, change.draft, true, &draft, err)) &&
           edit_move(edit, row, change.to, &hint, false, err) &&
           (!change.draft ||
            edit_put(edit, row->entry, &draft, &change.draft->private_key->hint, err));
}

static bool set_aside_in(struct catalog *catalog, const char *arch, struct digest_set *ids,
                         const char *why, struct error *err)
{
    AUTO(edit_close) struct edit edit = edit_open(catalog);
    const struct layer *layer = user_chosen_layer(catalog, arch);
    if (!layer || !layer->shown_arch)
        return true;
    if (!edit_begin(&edit, layer->shown_arch, true, edit_deadline(), err))
        return false;
    edit_catch_up(&edit);
    AUTO_KERNELS struct kernels kernels = {0};
    if (!query_kernels(catalog, QUERY_MIOPEN, arch, &kernels, err))
        return false;
    kernels_sort_by_store(&kernels);
    size_t moved = 0;
    for (size_t i = 0; i < kernels.list.count; i++) {
        struct row *row = kernels.list.items[i];
        if (row->layer != edit.layer || !digest_set_has(ids, (uint64_t)row->id) ||
            (!why && !is_still_bad(catalog, row)))
            continue;
        if (!move_aside(&edit, row, err))
            return false;
        moved++;
    }
    if (!moved || !commit(&edit, err))
        return !moved;
    log_warning("%s: set aside %zu row%s that %s; a mount shows %s in %s/%s", edit.layer->path,
                moved, plural(moved), why ? why : "would make MIOpen throw",
                moved == 1 ? "it" : "them", arch, ASIDE_DIRECTORY);
    return true;
}

bool catalog_set_aside_for(struct catalog *catalog, struct digest_set *ids, const char *why,
                           struct error *err)
{
    AUTO(vector_free) struct vector archs = {0};
    bool done = query_archs(catalog, &archs, err);
    for (size_t i = 0; done && i < archs.count; i++)
        done = set_aside_in(catalog, archs.items[i], ids, why, err);
    return done;
}

bool catalog_set_aside(struct catalog *catalog, struct digest_set *ids, struct error *err)
{
    return catalog_set_aside_for(catalog, ids, NULL, err);
}
