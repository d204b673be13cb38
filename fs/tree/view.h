/* A view is one way to show the catalog, such as the main tree or `.elf`. See the views folder. */
#pragma once

#include "catalog/content.h"
#include "tree/tree.h"

/* Its functions run without the lock unless they say otherwise. */
struct view {
    uint64_t tag;          /* keeps its inode numbers apart from other views' */
    const char *root_name; /* by which it is reached from the root, or NULL */
    bool needs_no_keys;    /* its directories leave a dormant catalog asleep */

    /* Leaves `found->node` NULL if there is no such name. */
    bool (*lookup)(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err);

    /* Adds the names after `after`, by listing_add. */
    bool (*list)(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                 struct error *err);

    /* Under the lock. Tells the view's directories that `entry` changed; see invalidate_name.
     * `replaced`: its name leads to another file now. `own`: a request in this view did it. */
    void (*announce)(struct tree *tree, const struct view *view, struct entry *entry, bool replaced,
                     bool own);

    /* Under the lock. NULL if the view shows the row that is on top. */
    struct row *(*shown_row)(const struct entry *entry);

    /* Optional. The first runs at a lookup, and they amend a row's size and a reading of it. */
    bool (*measure)(struct tree *tree, struct row *row, uint32_t *size, struct error *err);
    bool (*read)(struct row *row, struct reading *reading, struct error *err);

    /* For a view whose files are no rows. Their nodes start with a `struct computed_node`. */
    size_t node_size;
    /* It may give more than `size`, which then goes into the page cache. */
    bool (*compute)(const struct node *node, uint64_t offset, size_t size, struct buffer *out,
                    struct error *err);
    void (*release)(struct tree *tree, struct node *node); /* under the lock; may be NULL */

    /* For writable views. Under the lock: a name's entry, present or not, with a reference. */
    struct entry *(*place)(struct tree *tree, const struct name *name, struct error *err);
    void (*before_create)(struct tree *tree, const struct name *name); /* may be NULL */
    bool (*mkdir)(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                  struct error *err);
    bool (*rmdir)(struct tree *tree, const struct name *name, struct error *err);
};

extern const struct view main_view, elf_view, miopen_view, cache_view, db_view, sysdb_view,
    version_view, offer_view;

static inline bool view_is_writable(const struct view *view)
{
    return view->place != NULL;
}

/* Under the lock. The row that a view shows at an entry, or NULL. */
static inline struct row *view_row(const struct view *view, const struct entry *entry)
{
    if (entry->kind != ENTRY_FILE)
        return NULL;
    return view->shown_row ? view->shown_row(entry) : entry->rows;
}

/* Under the lock. Lets db_view make an arch's next image from its last. */
void db_note_change(struct entry *entry);

/* Without the lock, for db_view, which shows sysdb_view's files. */
bool sysdb_find(struct tree *tree, const char *name, struct found *found, struct error *err);
bool sysdb_list(struct tree *tree, uint64_t skip, uint64_t first_offset, struct listing *listing,
                struct error *err);

/* Likewise for offer_view's, which take the place of its own. `all` tells whether all names fit. */
bool offer_view_find(struct tree *tree, const struct target *target, struct found *found,
                     struct error *err);
bool offer_view_list(struct tree *tree, uint64_t skip, struct listing *listing, bool *all,
                     struct error *err);

/* Under the lock, for cache_view, which shows version_view's links in the directory of an arch. */
bool version_is_shown(const struct tree *tree, const char *name);
bool version_find(struct tree *tree, struct node *directory, struct found *found,
                  struct error *err);
bool version_make(struct tree *tree, const char *name, struct error *err);
