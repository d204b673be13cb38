#include "tree/access.h"
#include "tree/whiteout.h"

#include "base/log.h"
#include "base/path.h"
#include "catalog/watch.h"

#include <linux/limits.h>

/* Returns whether the name now leads to another file than it did. */
static bool view_follow(struct tree *tree, const struct view *view, const struct entry *entry)
{
    struct node *node = node_at(view, entry, false);
    if (!node || node_is_computed(node))
        return false;
    /* Unsaved changes keep the name: they are the newest. */
    if (entry->kind == ENTRY_FILE && node_is_dirty(node))
        return false;
    struct row *row = view_row(view, entry);
    if (!row || !row_same_content(node->row, row)) {
        node->state = NODE_SUPERSEDED;
        return true;
    }
    node_set_row(tree, node, row);
    return false;
}

/* Keeps nodes in step with the catalog. `actor` is the view whose request made the change. */
static void observe(void *context, struct entry *entry, const void *actor)
{
    static const struct view *const views[] = {&main_view, &elf_view, &cache_view};
    struct tree *tree = context;
    for (size_t i = 0; i < COUNT_OF(views); i++)
        views[i]->announce(tree, views[i], entry, view_follow(tree, views[i], entry),
                           views[i] == actor);
    access_changed(tree, entry);
    db_note_change(entry);
}

struct tree *tree_new(struct catalog *catalog, const struct tree_config *config, struct error *err)
{
    struct tree *tree = allocated(malloc(sizeof *tree), err);
    if (!tree)
        return NULL;
    *tree = (struct tree){
        .catalog = catalog,
        .config = *config,
        .lock = catalog_lock(catalog),
        .large_save = LOCK_INITIALIZER(RANK_LARGE_SAVE),
        .push_ended = PTHREAD_COND_INITIALIZER,
        .invalidations.has_work = PTHREAD_COND_INITIALIZER,
        .invalidations.progressed = PTHREAD_COND_INITIALIZER,
        .unwrapped.lock = LOCK_INITIALIZER(RANK_UNWRAPPED),
    };
    TAILQ_INIT(&tree->whiteouts);
    STAILQ_INIT(&tree->invalidations.queue);
    catalog_set_observer(catalog, observe, tree);
    tree->root = node_new(&main_view, catalog_root(catalog), true, err);
    if (tree->root && catalog_start_watching(catalog, err))
        return tree;
    tree_free(tree);
    return NULL;
}

/* Under the lock. Visits the entry and all below it, which stay in place meanwhile. */
static void each_entry(struct tree *tree, struct entry *entry,
                       void (*visit)(struct tree *tree, struct entry *entry))
{
    entry_ref(entry);
    struct entry *child;
    for (uint64_t serial = 0;
         entry->folder && (child = serial_list_after(&entry->folder->children, serial));) {
        serial = child->serial;
        each_entry(tree, child, visit);
    }
    visit(tree, entry);
    entry_unref(tree->catalog, entry);
}

/* At the end of a mount the kernel closes and forgets nothing. */
static void drop_nodes(struct tree *tree, struct entry *entry)
{
    for (struct node *node; (node = entry->observer_data);) {
        node_ref(node);
        struct error err;
        if (node->file) {
            node->file->opens = node->file->writers = 1;
            lock_release(tree->lock);
            if (!tree_close(tree, node, O_WRONLY, &err))
                log_error(&err);
            lock_take(tree->lock);
        }
        node_unref(tree, node, node->references);
    }
}

void tree_free(struct tree *tree)
{
    catalog_checkpoint(tree->catalog);
    catalog_stop_watching(tree->catalog);
    catalog_set_observer(tree->catalog, NULL, NULL);
    tree_stop_invalidations(tree);
    lock_take(tree->lock);
    invalidations_free(tree);
    whiteouts_free(tree);
    each_entry(tree, catalog_root(tree->catalog), drop_nodes);
    lock_release(tree->lock);
    buffer_free(&tree->unwrapped.elf);
    vector_free_items(&tree->versions);
    free(tree);
}

struct node *tree_root(const struct tree *tree)
{
    return tree->root;
}

bool tree_can_skip_open(struct tree *tree)
{
    return !catalog_has_user_database(tree->catalog);
}

bool tree_set_meta(struct tree *tree, struct node *node, uid_t user, const mode_t *mode,
                   const int64_t *atime, const int64_t *mtime, struct error *err)
{
    if (!view_is_writable(node->view))
        return refuse(err, EROFS);
    AWAIT_INVALIDATIONS(tree);
    GUARD(tree->lock);
    struct meta meta = node->is_directory ? node->entry->meta : node->meta;
    if (mode && !access_set_mode(tree, node, &meta, user, *mode, err))
        return false;
    meta.atime = atime ? *atime : meta.atime;
    meta.mtime = mtime ? *mtime : meta.mtime;
    if (node->is_directory) {
        entry_set_meta(node->entry, meta);
    } else {
        node->meta = meta;
        node_keep_meta(node);
    }
    if (mode && tree->config.shared)
        each_entry(tree, node->entry, access_changed);
    return true;
}

/* The space that writes can use is that of userdb, or of where it will be made. */
static bool user_space(struct tree *tree, struct statvfs *space, struct error *err)
{
    char *path = catalog_user_directory(tree->catalog);
    while (path && statvfs(path, space) != 0 && strcmp(path, "/") != 0) {
        AUTO_FREE char *child = path;
        path = path_directory(child);
    }
    bool found = allocated(path, err) != NULL;
    free(path);
    return found;
}

const char *tree_link_target(const struct node *node)
{
    return node_is_computed(node) ? ((const struct computed_node *)node)->link : NULL;
}

bool tree_statfs(struct tree *tree, struct statvfs *space, struct error *err)
{
    catalog_wake(tree->catalog);
    struct statvfs user = {.f_frsize = 4096};
    if (catalog_is_writable(tree->catalog) && !user_space(tree, &user, err))
        return false;
    struct catalog_stats stats = catalog_stats(tree->catalog);
    *space = (struct statvfs){
        .f_bsize = user.f_frsize,
        .f_frsize = user.f_frsize,
        .f_blocks = (stats.store_bytes + user.f_frsize - 1) / user.f_frsize + user.f_bavail,
        .f_bfree = user.f_bavail,
        .f_bavail = user.f_bavail,
        .f_files = stats.kernels + user.f_bavail,
        .f_ffree = user.f_bavail,
        .f_namemax = NAME_MAX,
    };
    return true;
}
