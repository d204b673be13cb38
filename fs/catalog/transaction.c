#include "catalog/transaction.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "catalog/internal.h"
#include "catalog/private_key.h"
#include "catalog/user.h"
#include "store/sqlite/writer.h"

#include <stdio.h>

#define PAUSE_MAX (10 * MILLISECOND)
#define FAILURES_MAX 8

/* What happens at one entry. Everything is allocated before the commit. */
struct step {
    struct entry *entry;
    struct row *row;         /* the new one, or NULL to remove the user's rows */
    struct content *content; /* its blob, if at hand */
    struct key_hint hint;
    bool saves; /* the row has the bytes of the file that is being written there */
};

struct edit edit_open(struct catalog *catalog)
{
    lock_take(&catalog->write_lock);
    return (struct edit){.catalog = catalog};
}

static void roll_back(struct edit *edit)
{
    if (edit->layer)
        store_rollback(edit->layer->store);
    for (size_t i = 0; i < edit->companions.count; i++)
        store_rollback(((struct layer *)edit->companions.items[i])->store);
    vector_free(&edit->companions);
}

void edit_close(struct edit *edit)
{
    struct catalog *catalog = edit->catalog;
    roll_back(edit);
    lock_take(&catalog->lock);
    for (size_t i = 0; i < edit->steps.count; i++) {
        struct step *step = edit->steps.items[i];
        content_unref(step->content);
        row_unref(catalog, step->row);
        entry_unref(catalog, step->entry);
    }
    keys_trim(catalog);
    lock_release(&catalog->lock);
    vector_free_items(&edit->steps);
    lock_release(&catalog->write_lock);
}

void edit_catch_up(struct edit *edit)
{
    STORE_NO_WAIT;
    if (edit->layer)
        stack_scan(edit->catalog, &edit->catalog->user, true);
    else
        refresh_user(edit->catalog, true);
}

bool edit_may_write(struct catalog *catalog, const struct arch *arch, struct error *err)
{
    if (!catalog_is_writable(catalog))
        return refuse(err, EROFS);
    /* The save makes the same check, so this one may be skipped. */
    if (!lock_take_until(&catalog->write_lock, clock_steady() + PAUSE_MAX, err))
        return err->code == EBUSY;
    bool may = user_may_write(catalog, arch, err);
    lock_release(&catalog->write_lock);
    return may;
}

void edit_report_cu(struct catalog *catalog, struct arch *arch, unsigned cu)
{
    GUARD(&catalog->lock);
    if (arch->reported_cu)
        return;
    arch->reported_cu = cu;
    catalog->must_choose = true;
}

int64_t edit_deadline(void)
{
    return clock_steady() + LOCK_WAIT_SECONDS * SECOND;
}

static bool begin_in(struct layer *layer, bool durable, struct error *err)
{
    if (!store_begin(layer->store, durable, err)) {
        layer->retry |= err->code == EIO;
        return false;
    }
    /* Commits to a file that was deleted or replaced meanwhile would succeed, and be lost. */
    enum store_change change = store_check(layer->store);
    layer->needs_scan |= change == STORE_EDITED;
    if (change != STORE_REPLACED)
        return true;
    store_rollback(layer->store);
    layer->retry = true;
    return fail_at(err, EBUSY, layer->path, "it keeps being replaced");
}

static bool is_companion_for(const struct layer *layer, const struct arch *arch)
{
    return layer->companion && !layer->problem && strcmp(layer->target.arch, arch->name) == 0;
}

/* One that is locked is waited for. One that cannot be written does not stop the edit. */
static bool begin_in_companions(struct edit *edit, const struct arch *arch, bool durable,
                                struct error *err)
{
    const struct vector *layers = &edit->catalog->user.layers;
    for (size_t i = 0; i < layers->count; i++) {
        struct layer *layer = layers->items[i];
        if (layer->companion && layer->problem && layer->problem_code == EBUSY)
            return fail(err, EBUSY, "not written: %s", layer->problem);
        if (!is_companion_for(layer, arch))
            continue;
        if (!vector_add(&edit->companions, layer, err))
            return false;
        if (begin_in(layer, durable, err))
            continue;
        edit->companions.count--;
        if (err->code == EBUSY || err->code == ESTALE || err->code == ENOMEM)
            return false;
    }
    return true;
}

static bool try_to_begin(struct edit *edit, const struct arch *arch, bool durable,
                         struct error *err)
{
    STORE_NO_WAIT; /* The caller waits, without the write lock. */
    struct layer *layer = user_layer(edit->catalog, arch, err);
    if (!layer || !begin_in(layer, durable, err))
        return false;
    edit->layer = layer;
    if (begin_in_companions(edit, arch, durable, err))
        return true;
    roll_back(edit);
    edit->layer = NULL;
    return false;
}

/*
 * The wait counts from when any writer first met the lock. A program makes several requests, and
 * the kernel queues some behind others, so each of them must not wait its own full time.
 */
static bool has_waited_enough(struct arch *arch, int64_t deadline)
{
    int64_t now = clock_steady();
    if (now - arch->locked.until > SECOND)
        arch->locked.since = now;
    arch->locked.until = now;
    int64_t shared = arch->locked.since + LOCK_WAIT_SECONDS * SECOND;
    return now + 2 * PAUSE_MAX >= (shared < deadline ? shared : deadline);
}

bool edit_begin(struct edit *edit, struct arch *arch, bool durable, int64_t deadline,
                struct error *err)
{
    if (!catalog_is_writable(edit->catalog))
        return refuse(err, EROFS);
    unsigned failures = 0;
    for (int64_t pause = MILLISECOND / 8; !try_to_begin(edit, arch, durable, err);) {
        if (err->code != EBUSY && err->code != ESTALE) {
            /* An `rm -rf` under way can show as any of these, until it is done. */
            bool may_pass = err->code == ENOENT || err->code == EIO || err->code == EROFS ||
                            err->code == ENOMEM;
            if (!may_pass || ++failures == FAILURES_MAX)
                return false;
        } else if (has_waited_enough(arch, deadline)) {
            error_remedy(err, "gave up after %d s, and nothing was stored", LOCK_WAIT_SECONDS);
            err->code = EBUSY;
            return false;
        } else {
            failures = 0;
        }
        lock_release(&edit->catalog->write_lock);
        bool slept = interrupt_sleep(pause, err);
        lock_take(&edit->catalog->write_lock);
        if (!slept)
            return false;
        pause = pause < PAUSE_MAX ? 2 * pause : pause;
    }
    arch->locked.until = 0;
    return true;
}

/* Under the catalog's lock. */
static struct step *add_step(struct edit *edit, struct entry *entry, struct error *err)
{
    struct step *step = calloc(1, sizeof *step);
    if (!vector_adopt(&edit->steps, step, err))
        return NULL;
    step->entry = entry_ref(entry);
    return step;
}

/* Decides the file's state. `private_key` stays NULL if it goes live. Under the catalog's lock. */
static bool choose_key(struct catalog *catalog, struct entry *entry, struct key_hint hint,
                       struct private_key **private_key, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    entry_hold_name(catalog, entry);
    bool named = entry_kernel_name(catalog, entry, &name);
    if (!buffer_ok(&name, err))
        return false;
    if (named && entry->args->text && hint.flaw != FLAW_CUT)
        return true;
    /* A path that says more about the key than the hint does has the last word. */
    if (entry->args && (entry->args->has_md5 || !hint.args)) {
        hint.args = entry->args;
        hint.name = named ? keys_learn_name(catalog, buffer_span(&name), err) : NULL;
        if (named && !hint.name)
            return false;
    }
    *private_key = private_key_compose(entry, &hint, err);
    return *private_key != NULL;
}

static struct step *add_row_step(struct edit *edit, struct entry *entry,
                                 const struct key_hint *hint, struct store_key *key,
                                 struct buffer *scratch, struct error *err)
{
    GUARD(&edit->catalog->lock);
    struct step *step = add_step(edit, entry, err);
    struct private_key *private_key = NULL;
    if (!step || !choose_key(edit->catalog, entry, *hint, &private_key, err))
        return NULL;
    step->hint = *hint;
    step->row = row_new(edit->catalog, entry, edit->layer, 0, private_key, err);
    if (step->row && hint->flaw == FLAW_OTHER_ARCH && strstr(hint->gpu.text, ":xnack"))
        step->row->examined = step->row->misfit = true;
    return step->row && row_key(edit->catalog, step->row, key, scratch, err) ? step : NULL;
}

/* By name and not from the catalog, which may not have seen another mount's last draft. */
static bool delete_private_rows(struct edit *edit, const struct entry *entry,
                                const struct store_key *keep, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    private_key_name(entry, &name);
    return buffer_ok(&name, err) && store_delete_prefixed(edit->layer->store, buffer_span(&name),
                                                          PRIVATE_KEY_VERSION_PREFIX, keep, err);
}

static void give_up_companion(struct edit *edit, size_t index, const struct error *why)
{
    struct vector *companions = &edit->companions;
    store_rollback(((struct layer *)companions->items[index])->store);
    companions->items[index] = companions->items[--companions->count];
    log_warning("%s", error_message(why).text);
}

/* Deletes the entry's draft or plain file from each companion, and if `live`, its key. */
static bool clear_companions(struct edit *edit, const struct entry *entry,
                             const struct store_key *live, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    if (edit->companions.count)
        private_key_name(entry, &name);
    for (size_t i = 0; buffer_ok(&name, err) && i < edit->companions.count;) {
        struct store *store = ((struct layer *)edit->companions.items[i])->store;
        if (store_delete_prefixed(store, buffer_span(&name), PRIVATE_KEY_VERSION_PREFIX, NULL,
                                  err) &&
            (!live || store_delete(store, live->name, live->args, err)))
            i++;
        else
            give_up_companion(edit, i, err);
    }
    return buffer_ok(&name, err);
}

/* After a row was stored under `key`. */
static bool delete_displaced(struct edit *edit, const struct step *step,
                             const struct store_key *key, struct error *err)
{
    return delete_private_rows(edit, step->entry, key, err) &&
           clear_companions(edit, step->entry, step->row->private_key ? NULL : key, err);
}

struct row *edit_put(struct edit *edit, struct entry *to, struct blob *blob,
                     const struct key_hint *hint, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    struct step *step = add_row_step(edit, to, hint, &key, &scratch, err);
    if (!step || !store_insert(edit->layer->store, &key, blob, err) ||
        !delete_displaced(edit, step, &key, err))
        return NULL;
    step->row->id = key.id;
    step->saves = true;
    row_set_info(step->row, &blob->info);
    step->content = content_new(blob, false, err);
    return step->content ? step->row : NULL;
}

/* `marked` stays empty if the row has the mark already, or is too damaged to take it. */
static bool mark_by_hand(struct edit *edit, const struct row *row, struct blob *marked,
                         struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    if (!row_read_once(edit->catalog, row, true, &blob, err))
        return store_error_is_damage(err);
    if (blob_may_be_by_hand(&blob))
        return true;
    return store_decode(row->layer->store, &blob, &object, err)
               ? blob_encode(&object, true, marked, err)
               : store_error_is_damage(err);
}

static bool copy_row(struct edit *edit, const struct row *from, bool by_hand, struct store_key *key,
                     struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (by_hand && !mark_by_hand(edit, from, &blob, err))
        return false;
    if (blob.bytes.size)
        return store_insert(edit->layer->store, key, &blob, err);
    if (from->layer == edit->layer)
        return store_copy(edit->layer->store, &(struct store_key){.id = from->id}, key, err);
    return row_read_once(edit->catalog, from, true, &blob, err) &&
           store_insert(edit->layer->store, key, &blob, err);
}

struct row *edit_move(struct edit *edit, struct row *from, struct entry *to,
                      const struct key_hint *hint, bool by_hand, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    struct step *step = add_row_step(edit, to, hint, &key, &scratch, err);
    if (!step)
        return NULL;
    key.id = from->id;
    bool same_key = from->layer == edit->layer && from->entry == to && from->private_key &&
                    span_equal(from->private_key->args, key.args);
    if ((!same_key && !copy_row(edit, from, by_hand && !step->row->private_key, &key, err)) ||
        !delete_displaced(edit, step, &key, err) ||
        (from->entry != to && !edit_remove(edit, from->entry, err)))
        return NULL;
    GUARD(&edit->catalog->lock);
    step->row->id = key.id;
    if (from->measured)
        row_set_info(step->row, from->damaged ? NULL : &from->info);
    if (from->cached) {
        step->content = from->cached;
        step->content->references++;
    }
    return step->row;
}

bool edit_remove(struct edit *edit, struct entry *entry, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    struct span args = {NULL, 0};
    {
        GUARD(&edit->catalog->lock);
        if (!add_step(edit, entry, err))
            return false;
        if (entry_kernel_name(edit->catalog, entry, &name))
            args = args_text(entry->args);
    }
    const struct store_key key = {.name = buffer_span(&name), .args = args};
    return buffer_ok(&name, err) && delete_private_rows(edit, entry, NULL, err) &&
           (!args.data || store_delete(edit->layer->store, key.name, args, err)) &&
           clear_companions(edit, entry, args.data ? &key : NULL, err);
}

static void warn_of_flaw(const struct step *step)
{
    if (!step->row || step->row->private_key || step->hint.flaw == FLAW_NONE)
        return;
    const char *arch = entry_arch(step->entry)->name;
    const char *gpu = step->hint.gpu.text[0] ? step->hint.gpu.text : "another GPU";
    char flaw[2 * ARCH_SIZE + 32] = "not a code object";
    if (step->hint.flaw == FLAW_OTHER_ARCH)
        snprintf(flaw, sizeof flaw, "built for %s, not %s", gpu, arch);
    log_warning("%s/%s/%s: %s; it is live as asked, and MIOpen will fail to load it", arch,
                step->entry->parent->name, step->entry->name, flaw);
}

static bool is_edited(const struct edit *edit, const struct layer *layer)
{
    bool edited = layer == edit->layer;
    for (size_t i = 0; i < edit->companions.count; i++)
        edited |= layer == edit->companions.items[i];
    return edited;
}

/* User layers stay while the edit is open. */
static const struct layer *companion_that_stays(const struct edit *edit, const struct step *step)
{
    GUARD(&edit->catalog->lock);
    for (const struct row *row = step->entry->rows; row; row = row->next)
        if (row->layer->companion && !is_edited(edit, row->layer))
            return row->layer;
    return NULL;
}

static void commit_companions(struct edit *edit)
{
    struct error err;
    for (size_t i = 0; i < edit->companions.count;) {
        struct layer *layer = edit->companions.items[i];
        layer->edited_at = clock_steady();
        if (store_commit(layer->store, &err))
            i++;
        else
            give_up_companion(edit, i, &err);
    }
    for (size_t i = 0; i < edit->steps.count; i++) {
        const struct step *step = edit->steps.items[i];
        const struct layer *layer = companion_that_stays(edit, step);
        if (layer)
            log_warning("%s: it cannot be written, so a job that opens it still loads the old %s",
                        layer->path, step->entry->name);
    }
}

bool edit_db_was_replaced(struct edit *edit)
{
    if (!edit->layer)
        return false;
    roll_back(edit);
    enum store_change change = store_check(edit->layer->store);
    edit->layer->needs_scan |= change == STORE_EDITED;
    edit->layer->retry |= change == STORE_REPLACED;
    return change == STORE_REPLACED;
}

bool edit_commit(struct edit *edit, struct error *err)
{
    if (!store_commit(edit->layer->store, err))
        return false;
    edit->layer->edited_at = clock_steady();
    commit_companions(edit);
    /* Not for an unlink or a rename: meanwhile the kernel holds up lookups in their directory. */
    bool is_save = edit->steps.count == 1 && ((struct step *)edit->steps.items[0])->saves;
    watch_after_commit(edit->catalog, edit->layer, is_save);
    for (size_t i = 0; i < edit->steps.count; i++)
        warn_of_flaw(edit->steps.items[i]);
    return true;
}

static void apply_step(const struct edit *edit, struct step *step, const void *actor)
{
    struct catalog *catalog = edit->catalog;
    struct entry *entry = step->entry;
    struct row *before = row_ref(entry->rows);
    bool live_row_stays = step->row && step->row->private_key;
    for (struct row *row = entry->rows, *next; row; row = next) {
        next = row->next;
        if (is_edited(edit, row->layer) && (row->private_key || !live_row_stays))
            row_unlist(catalog, row);
    }
    if (step->content && step->content->row)
        cache_evict(&catalog->cache, step->content);
    if (step->content)
        cache_put(&catalog->cache, step->row, step->content, true);
    if (step->row)
        row_list(step->row);
    entry->unsaved &= !step->saves;
    rows_changed(catalog, entry, before, !step->row, actor);
}

void edit_publish(struct edit *edit, const void *actor)
{
    edit->catalog->stats.commits++;
    for (size_t i = 0; i < edit->steps.count; i++)
        apply_step(edit, edit->steps.items[i], actor);
}

bool edit_sync(struct edit *edit, const struct arch *arch, struct error *err)
{
    const struct vector *layers = &edit->catalog->user.layers;
    for (size_t i = 0; i < layers->count; i++) {
        const struct layer *layer = layers->items[i];
        if (is_companion_for(layer, arch) && layer->edited_at && !store_sync(layer->store, err))
            return false;
    }
    const struct layer *layer = user_chosen_layer(edit->catalog, arch->name);
    return !layer || layer->problem || store_sync(layer->store, err);
}
