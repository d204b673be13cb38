/* Making and removing names. */
#pragma once

#include "tree/paths.h"

/* Without the lock. For directories that are the catalog's own. */
bool names_mkdir(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                 struct error *err);
bool names_rmdir(struct tree *tree, const struct name *name, struct error *err);

/* Under the lock. The view's `place`, or EROFS. */
struct entry *name_place(struct tree *tree, const struct name *name, struct error *err);

/* Under the lock. What the name is for the thread that asks. */
enum entry_kind name_kind(struct tree *tree, const struct name *name, const struct entry *entry);
