/* Looking up, making and removing names. */
#pragma once

#include "tree/paths.h"

/* Without the lock. For directories that are the catalog's own. */
bool names_mkdir(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                 struct error *err);
bool names_rmdir(struct tree *tree, const struct name *name, struct error *err);

/* Without the lock. Holds the entry of a name that may be changed, and its file's node if any. */
bool name_hold(struct tree *tree, const struct name *name, struct held *held, struct error *err);

/* Under the lock. What the name is for the thread that asks. */
enum entry_kind name_kind(struct tree *tree, const struct name *name, const struct entry *entry);
