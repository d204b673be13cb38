/* Open files: opening, reading and changing them. save.c stores the changes. */
#pragma once

#include "tree/node.h"

/* Under the lock. Counts one more open of the node. */
bool file_attach(struct tree *tree, struct node *node, struct error *err);

/* Under the lock. The same if the node is open already; else NULL. */
struct node *file_borrow(struct node *node);

/* Under the lock. Gives up a file's changes: its name leads to the stored row again. */
void file_abandon(struct tree *tree, struct node *node);

/* Without the lock, like the rest. Counts one open less; the last abandons what is unsaved. */
void file_detach(struct tree *tree, struct node *node);

/* Detaches `held->node`, if there is one. */
void held_file_release(struct held *held);

bool file_resize(struct tree *tree, struct node *node, size_t size, struct error *err);

/* Copies an open file's bytes out of a row that is about to be deleted. */
void file_rescue(struct tree *tree, struct node *node);

/* Sets the part of `whole` that a read asked for. */
void reading_select(struct reading *reading, struct span whole);

/* In readahead.c, and under the lock. A program reads the start of a file. */
void readahead_on_read(struct tree *tree, const struct node *node);

/* Without the lock, while a read of the node is being served. Only for bytes that never change. */
void readahead_push(struct tree *tree, struct node *node, uint64_t offset, struct span bytes);
