/* Looking up and listing, for the views whose directories are the catalog's own. */
#pragma once

#include "tree/access.h"

/* Without the lock. */
bool paths_list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                struct error *err);

/* Under the lock, like the rest of these. This one releases it while it reads the row's size. */
bool paths_find(struct tree *tree, const struct view *view, struct entry *entry,
                struct found *found, struct error *err);

/* Answers with a node that has a reference for the kernel. False if it is NULL. */
bool found_node(struct tree *tree, struct node *node, struct found *found);

void paths_announce(struct tree *tree, const struct view *view, struct entry *entry, bool replaced,
                    bool own);

enum entry_kind view_kind(const struct view *view, const struct entry *entry);
enum validity view_validity(const struct view *view, const struct entry *entry);

/* What a listing says of a name that comes without its node. */
struct found found_outline(const struct view *view, uint64_t inode, bool is_directory);

/* These two return false when the listing is full. */
bool paths_list_one(struct tree *tree, const struct view *view, struct entry *entry,
                    const char *name, struct listing *listing);
bool listing_add(struct tree *tree, struct listing *listing, const char *name, struct found *found,
                 uint64_t serial);
