#include "catalog/aside.h"

#include "catalog/content.h"
#include "catalog/edit.h"

#include <stdio.h>

/* A name that is free. Under the catalog's lock. */
static struct entry *make_place(struct catalog *catalog, const struct entry *from,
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

struct move {
    struct catalog *catalog;
    struct entry *to;
    struct row *draft; /* or NULL */
    struct key_hint hint, draft_hint;
};

static void move_free(struct move *move)
{
    GUARD(catalog_lock(move->catalog));
    if (move->to)
        entry_unref(move->catalog, move->to);
    row_unref(move->catalog, move->draft);
}

static bool plan_move(struct move *move, const struct row *row, struct error *err)
{
    GUARD(catalog_lock(move->catalog));
    if (row->entry->rows && row->entry->rows->private_key)
        move->draft = row_ref(row->entry->rows);
    move->to = make_place(move->catalog, row->entry, err);
    return move->to && row_key_hint(move->catalog, row, &move->hint, err) &&
           (!move->draft || row_key_hint(move->catalog, move->draft, &move->draft_hint, err));
}

static bool move_row(struct edit *edit, struct row *row, struct error *err)
{
    AUTO(move_free) struct move move = {.catalog = edit->catalog};
    AUTO(blob_free) struct blob draft = {0};
    if (!plan_move(&move, row, err) ||
        (move.draft && !row_fetch(edit->catalog, move.draft, &draft, err)))
        return false;
    /* A move clears its path, so the draft is put back. */
    return edit_move(edit, row, move.to, &move.hint, err) &&
           (!move.draft || edit_put(edit, row->entry, &draft, &move.draft_hint, err));
}

bool aside_move(struct catalog *catalog, struct arch *arch, const struct vector *rows,
                struct error *err)
{
    AUTO(edit_close) struct edit edit = edit_open(catalog);
    if (!edit_begin(&edit, arch, true, edit_deadline(), err))
        return false;
    for (size_t i = 0; i < rows->count; i++)
        if (!move_row(&edit, rows->items[i], err))
            return false;
    if (!edit_commit(&edit, err))
        return false;
    GUARD(catalog_lock(catalog));
    edit_apply(&edit);
    return true;
}
