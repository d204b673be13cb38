/*
 * A system kernel cannot be unlinked, yet `install`, `mv` and `tar` unlink a name and then insist
 * on creating it. So the name is hidden from the unlinking thread, and only from it, for a second.
 * Everything here needs the lock.
 */
#pragma once

#include "tree/node.h"

void whiteout_add(struct tree *tree, struct entry *entry, pid_t thread);
bool whiteout_hides(struct tree *tree, const struct entry *entry, pid_t thread);
void whiteout_remove(struct tree *tree, const struct entry *entry, pid_t thread);
void whiteouts_free(struct tree *tree);
