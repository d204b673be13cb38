#pragma once

#include "tree/node.h"

/* Under the lock. A program reads the start of a file. */
void readahead_on_read(struct tree *tree, const struct node *node);
