/*
 * Tells the kernel to drop cached dentries and inodes. It may hold a directory's lock while it
 * waits for one of our replies, so invalidations are queued, and sent from their own thread.
 */
#pragma once

#include "tree/node.h"

/* Under the lock. Of a file, only the attributes are dropped. */
void invalidate_node(struct tree *tree, struct node *node);
void invalidate_name(struct tree *tree, struct node *directory, const char *name);

/*
 * At the end of the block, which must hold no lock by then, waits a moment until what this thread
 * has queued in it is sent. So a change shows in the other views when its request returns.
 */
#define AWAIT_INVALIDATIONS(of)                                                                    \
    AUTO(invalidations_await) __attribute__((unused)) struct tree *awaited = invalidations_track(of)
void invalidations_await(struct tree *const *awaited);

/* Starts the count anew. Those for other programs' changes may be stuck behind this request. */
struct tree *invalidations_track(struct tree *tree);

/* Under the lock. Drops those that were not sent. */
void invalidations_free(struct tree *tree);
