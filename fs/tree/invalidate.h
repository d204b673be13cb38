/*
 * Tells the kernel to drop cached dentries and inodes. It may hold a directory's lock while it
 * waits for one of our replies, so invalidations are queued, and sent from their own thread.
 */
#pragma once

#include "tree/node.h"

/* Under the lock. Of a file, only the attributes are dropped. */
void invalidate_node(struct tree *tree, struct node *node);
void invalidate_name(struct tree *tree, struct node *directory, const char *name);

/* Under the lock. `before` is an earlier `invalidations.queued`. 0 if none was queued since. */
uint64_t invalidations_since(const struct tree *tree, uint64_t before);

/* Without any lock. Takes that result, and waits a moment until other views show the change. */
void invalidations_await(struct tree *tree, uint64_t count);

/* Under the lock. Drops those that were not sent. */
void invalidations_free(struct tree *tree);
