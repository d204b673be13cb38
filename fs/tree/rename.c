/* Renames a file, or a directory with all that is below it, in one transaction. */
#include "tree/file.h"
#include "tree/names.h"
#include "tree/whiteout.h"

#include "catalog/transaction.h"
#include "catalog/vet.h"

/* One entry that moves. All its pointers but `moved` have references. */
struct move {
    struct entry *from, *to;
    struct row *row;   /* the user's, or NULL */
    struct row *moved; /* what it becomes */
    struct key_hint hint;
    struct meta meta;
};

struct rename {
    struct tree *tree;
    const struct name *from_name, *to_name;
    struct entry *from, *to;
    bool replace;
    struct vector moves; /* a directory comes before what is in it */
    bool has_rows;
};

/* Under the lock. */
static void forget_moves(struct rename *rename)
{
    for (size_t i = 0; i < rename->moves.count; i++) {
        struct move *move = rename->moves.items[i];
        row_unref(rename->tree->catalog, move->row);
        entry_unref(rename->tree->catalog, move->from);
        entry_unref(rename->tree->catalog, move->to);
    }
    vector_free_items(&rename->moves);
    rename->has_rows = false;
}

static void rename_free(struct rename *rename)
{
    GUARD(rename->tree->lock);
    forget_moves(rename);
}

/* Its name is a function of the kernels in it, so it cannot move; `mv` copies it instead. */
static bool is_solver_directory(const struct entry *entry)
{
    return entry->parent == entry_arch(entry)->entry &&
           (naming_is_solver(entry->name) || (entry->folder && entry->folder->has_kernels));
}

static bool check(const struct rename *rename, struct error *err)
{
    const struct entry *from = rename->from;
    const struct entry *to = rename->to;
    const struct view *view = rename->from_name->directory->view;
    enum entry_kind kind = name_kind(rename->tree, rename->from_name, from);
    enum entry_kind target = name_kind(rename->tree, rename->to_name, to);
    if (kind == ENTRY_ABSENT)
        return refuse(err, ENOENT);
    if (entry_arch(from) != entry_arch(to) ||
        (kind == ENTRY_DIRECTORY && (is_solver_directory(from) || is_solver_directory(to))))
        return refuse(err, EXDEV);
    /* The name shows a row beneath an unfinished draft, and only the top one can move. */
    if (kind == ENTRY_FILE && view_row(view, from) != from->rows)
        return refuse(err, EBUSY);
    if (target != ENTRY_ABSENT && !rename->replace)
        return refuse(err, EEXIST);
    if (kind == ENTRY_FILE)
        return target != ENTRY_DIRECTORY || refuse(err, EISDIR);
    if (to->kind == ENTRY_FILE)
        return refuse(err, ENOTDIR);
    return !to->folder || !to->folder->occupants || refuse(err, ENOTEMPTY);
}

/* Takes the reference to `to`. */
static bool add_move(struct rename *rename, struct entry *from, struct entry *to, struct error *err)
{
    struct catalog *catalog = rename->tree->catalog;
    struct move *move = calloc(1, sizeof *move);
    if (!vector_adopt(&rename->moves, move, err)) {
        entry_unref(catalog, to);
        return false;
    }
    *move = (struct move){.from = entry_ref(from), .to = to};
    if (from->kind == ENTRY_DIRECTORY)
        return entry_make_folder(to, err);
    if (!from->rows)
        return true;
    if (!row_is_user(from->rows))
        return refuse(err, EPERM);
    move->row = row_ref(from->rows);
    rename->has_rows = true;
    return row_key_hint(catalog, move->row, &move->hint, err);
}

static bool add_children(struct rename *rename, const struct move *parent, struct error *err)
{
    const struct serial_list *children = &parent->from->folder->children;
    for (struct entry *child = serial_list_after(children, 0); child;
         child = serial_list_after(children, child->serial)) {
        if (child->kind == ENTRY_ABSENT)
            continue;
        struct entry *to = entry_make(rename->tree->catalog, parent->to, child->name, err);
        if (!to || !add_move(rename, child, to, err))
            return false;
    }
    return true;
}

static bool collect_moves(struct rename *rename, struct error *err)
{
    GUARD(rename->tree->lock);
    forget_moves(rename);
    if (!check(rename, err) || !add_move(rename, rename->from, entry_ref(rename->to), err))
        return false;
    for (size_t i = 0; i < rename->moves.count; i++) {
        const struct move *move = rename->moves.items[i];
        if (move->from->kind == ENTRY_DIRECTORY && !add_children(rename, move, err))
            return false;
    }
    return true;
}

static bool store_moves(struct rename *rename, struct edit *edit, struct error *err)
{
    if (!edit_begin(edit, entry_arch(rename->from), false, edit_deadline(), err))
        return false;
    /* Others may have written while this waited for the lock. */
    edit_catch_up(edit);
    if (!collect_moves(rename, err))
        return false;
    bool by_hand = rename->from_name->directory->view == rename->tree->root->view;
    for (size_t i = 0; i < rename->moves.count; i++) {
        struct move *move = rename->moves.items[i];
        if (!move->row)
            continue;
        move->moved = edit_move(edit, move->row, move->to, &move->hint, by_hand, err);
        if (!move->moved)
            return false;
    }
    return edit_commit(edit, err);
}

static void move_nodes(const struct rename *rename, struct move *move)
{
    struct tree *tree = rename->tree;
    const struct view *view = rename->from_name->directory->view;
    nodes_retire(view, move->to, NODE_UNLINKED);
    for (struct node *node = move->from->observer_data, *next; node; node = next) {
        next = node->next;
        if (node->view != view || node->state == NODE_UNLINKED)
            continue;
        node_move(tree, node, move->to);
        if (move->row && row_same_content(node->row, move->row))
            node_set_row(tree, node, move->moved);
    }
    move->meta = move->from->meta;
    entry_move(move->from, move->to, move->from == rename->from);
}

static void publish(struct rename *rename, struct edit *edit, bool stored)
{
    struct tree *tree = rename->tree;
    GUARD(tree->lock);
    const struct view *view = rename->from_name->directory->view;
    invalidations_track(tree);
    for (size_t i = 0; i < rename->moves.count; i++)
        move_nodes(rename, rename->moves.items[i]);
    if (stored)
        edit_publish(edit, view);
    for (size_t i = rename->moves.count; i-- > 0;) {
        const struct move *move = rename->moves.items[i];
        entry_changed(tree->catalog, move->to, view);
        entry_changed(tree->catalog, move->from, view);
        entry_set_meta(move->to, move->meta);
        access_changed(tree, move->to);
    }
    whiteout_remove(tree, rename->to, rename->to_name->thread);
    /* The kernel moves the node that it knows, and another version may have the name by now. */
    if (!node_at(view, rename->to, rename->to->kind == ENTRY_DIRECTORY))
        invalidate_name(tree, rename->to_name->directory, rename->to_name->text);
}

static bool move_all(struct rename *rename, struct error *err)
{
    AWAIT_INVALIDATIONS(rename->tree);
    AUTO(edit_close) struct edit edit = edit_open(rename->tree->catalog);
    edit_catch_up(&edit);
    if (!collect_moves(rename, err))
        return false;
    bool stored = rename->has_rows;
    if (stored && !store_moves(rename, &edit, err))
        return false;
    publish(rename, &edit, stored);
    return true;
}

bool tree_rename(struct tree *tree, const struct name *from, const struct name *to, bool replace,
                 struct error *err)
{
    if (!view_is_writable(to->directory->view))
        return refuse(err, EROFS);
    /* A node belongs to one view, so `mv` has to copy between them. Archs do not move. */
    if (from->directory->view != to->directory->view || !node_arch(tree, from->directory) ||
        !node_arch(tree, to->directory))
        return refuse(err, EXDEV);
    AUTO(held_release) struct held source = {.tree = tree};
    AUTO(held_release) struct held target = {.tree = tree};
    if (!name_hold(tree, from, &source, err) || !name_hold(tree, to, &target, err))
        return false;
    if (source.entry == target.entry)
        return true;
    /* A linker renames its output while it is still open. What arrives is what it has written. */
    if (source.node && !tree_flush(tree, source.node, false, err))
        return false;
    file_rescue(tree, target.node);
    AUTO(rename_free)
    struct rename rename = {tree, from, to, source.entry, target.entry, .replace = replace};
    lock_take(tree->lock);
    struct entry *replaced = entry_ref(target.entry);
    lock_release(tree->lock);
    AUTO(vetting_free) struct vetting vetting = vetting_begin(tree->catalog, replaced);
    if (!move_all(&rename, err))
        return false;
    vetting_report(&vetting);
    return true;
}
