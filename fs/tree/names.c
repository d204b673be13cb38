#include "tree/names.h"
#include "tree/file.h"
#include "tree/whiteout.h"

#include "catalog/transaction.h"
#include "catalog/watch.h"

bool tree_lookup(struct tree *tree, const struct name *name, struct found *found, struct error *err)
{
    *found = (struct found){0};
    /* All else lies behind a name that wakes the catalog, or a listing that does. */
    if (!name->directory->view->needs_no_keys && strcmp(name->text, ".miopen") != 0)
        catalog_wake(tree->catalog);
    return name->directory->view->lookup(tree, name, found, err);
}

void tree_forget(struct tree *tree, struct node *node, uint64_t count)
{
    GUARD(tree->lock);
    if (node != tree->root)
        node_unref(tree, node, count);
}

void tree_stat(struct tree *tree, struct node *node, struct stat *stat)
{
    GUARD(tree->lock);
    node_stat(tree, node, stat);
}

static bool is_writable(const struct tree *tree, const struct name *name, struct error *err)
{
    return (view_is_writable(name->directory->view) && catalog_is_writable(tree->catalog)) ||
           refuse(err, EROFS);
}

bool name_hold(struct tree *tree, const struct name *name, struct held *held, struct error *err)
{
    const struct view *view = name->directory->view;
    GUARD(tree->lock);
    held->entry = is_writable(tree, name, err) ? view->place(tree, name, err) : NULL;
    if (!held->entry)
        return false;
    held->node = node_ref(node_at(view, held->entry, false));
    return !entry_is_read_only(held->entry) || refuse(err, EROFS);
}

enum entry_kind name_kind(struct tree *tree, const struct name *name, const struct entry *entry)
{
    return whiteout_hides(tree, entry, name->thread) ? ENTRY_ABSENT
                                                     : view_kind(name->directory->view, entry);
}

static bool place_for_writing(struct tree *tree, const struct name *name, struct held *held,
                              struct error *err)
{
    return name_hold(tree, name, held, err) &&
           edit_may_write(tree->catalog, entry_arch(held->entry), err);
}

/* Under the lock. */
static struct node *create_file(struct tree *tree, const struct name *name, struct entry *entry,
                                mode_t mode, struct error *err)
{
    const struct view *view = name->directory->view;
    struct node *node = node_new(view, entry, false, err);
    if (!node || !file_attach(tree, node, err)) {
        node_unref(tree, node, 1);
        return NULL;
    }
    nodes_retire(view, entry, NODE_SUPERSEDED);
    node->state = NODE_LISTED;
    node->meta = entry_fresh_meta(tree->catalog, ENTRY_FILE);
    access_set_new(tree, &node->meta, name->user, mode);
    node->file->spooled = true;
    node->file->version = 1;
    whiteout_remove(tree, entry, name->thread);
    entry_create_file(tree->catalog, entry, view);
    node_keep_meta(node);
    access_changed(tree, entry);
    return node;
}

/* Another program made the name after the kernel's last lookup. */
static bool open_existing(struct tree *tree, const struct name *name, int flags,
                          struct found *found, struct error *err)
{
    if (flags & O_EXCL)
        return refuse(err, EEXIST);
    if (!tree_lookup(tree, name, found, err))
        return false;
    if (!found->node)
        return refuse(err, ESTALE);
    if (found->node->is_directory ? refuse(err, EISDIR)
                                  : tree_open(tree, found->node, flags, err)) {
        tree_stat(tree, found->node, &found->stat);
        return true;
    }
    tree_forget(tree, found->node, 1);
    return false;
}

bool tree_create(struct tree *tree, const struct name *name, mode_t mode, int flags,
                 struct found *found, struct error *err)
{
    const struct view *view = name->directory->view;
    if (!is_writable(tree, name, err))
        return false;
    if (!node_arch(tree, name->directory))
        return refuse(err, EPERM);
    if (view->before_create)
        view->before_create(tree, name);
    AUTO(held_release) struct held held = {.tree = tree};
    if (!place_for_writing(tree, name, &held, err))
        return false;
    {
        GUARD(tree->lock);
        if (name_kind(tree, name, held.entry) == ENTRY_ABSENT) {
            struct node *node = create_file(tree, name, held.entry, mode, err);
            if (node)
                node->file->writers += tree_is_writer(flags);
            found->validity = view_validity(view, held.entry);
            return found_node(tree, node, found);
        }
    }
    return open_existing(tree, name, flags, found, err);
}

bool names_mkdir(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                 struct error *err)
{
    AUTO(held_release) struct held held = {.tree = tree};
    if (!place_for_writing(tree, name, &held, err))
        return false;
    GUARD(tree->lock);
    struct entry *entry = held.entry;
    const struct view *view = name->directory->view;
    if (entry->kind != ENTRY_ABSENT)
        return refuse(err, EEXIST);
    if (!entry_make_folder(entry, err))
        return false;
    nodes_retire(view, entry, NODE_SUPERSEDED);
    struct node *node = node_new(view, entry, true, err);
    if (!node)
        return false;
    entry_create_directory(tree->catalog, entry, mode, view);
    struct meta meta = entry->meta;
    access_set_new(tree, &meta, name->user, mode);
    entry_set_meta(entry, meta);
    found->validity = VALID_UNTIL_INVALIDATED;
    return found_node(tree, node, found);
}

bool names_rmdir(struct tree *tree, const struct name *name, struct error *err)
{
    AUTO(held_release) struct held held = {.tree = tree};
    if (!name_hold(tree, name, &held, err))
        return false;
    GUARD(tree->lock);
    struct entry *entry = held.entry;
    if (entry->kind != ENTRY_DIRECTORY)
        return refuse(err, entry->kind == ENTRY_FILE ? ENOTDIR : ENOENT);
    if (entry->folder->occupants)
        return refuse(err, ENOTEMPTY);
    nodes_retire(name->directory->view, entry, NODE_UNLINKED);
    entry_vacate(entry);
    entry_changed(tree->catalog, entry, name->directory->view);
    return true;
}

bool tree_mkdir(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                struct error *err)
{
    AWAIT_INVALIDATIONS(tree);
    return is_writable(tree, name, err) &&
           name->directory->view->mkdir(tree, name, mode, found, err);
}

bool tree_rmdir(struct tree *tree, const struct name *name, struct error *err)
{
    AWAIT_INVALIDATIONS(tree);
    return is_writable(tree, name, err) && name->directory->view->rmdir(tree, name, err);
}

static bool remove_file(struct tree *tree, const struct name *name, struct entry *entry,
                        struct error *err)
{
    AUTO(edit_close) struct edit edit = edit_open(tree->catalog);
    edit_catch_up(&edit);
    lock_take(tree->lock);
    bool stored = row_is_user(entry->rows);
    lock_release(tree->lock);
    if (stored && !(edit_begin(&edit, entry_arch(entry), false, edit_deadline(), err) &&
                    edit_remove(&edit, entry, err) && edit_commit(&edit, err)))
        return false;

    GUARD(tree->lock);
    if (!stored && entry->kind != ENTRY_FILE)
        return refuse(err, entry->kind == ENTRY_DIRECTORY ? EISDIR : ENOENT);
    invalidations_track(tree);
    nodes_retire(name->directory->view, entry, NODE_UNLINKED);
    entry_vacate(entry);
    if (stored)
        edit_publish(&edit, name->directory->view);
    else
        entry_changed(tree->catalog, entry, name->directory->view);
    if (entry->rows)
        whiteout_add(tree, entry, name->thread);
    return true;
}

bool tree_unlink(struct tree *tree, const struct name *name, struct error *err)
{
    AUTO(held_release) struct held held = {.tree = tree};
    if (!place_for_writing(tree, name, &held, err))
        return false;
    file_rescue(tree, held.node);
    AWAIT_INVALIDATIONS(tree);
    return remove_file(tree, name, held.entry, err);
}
