/*
 * Owners and modes. The kernel checks them at each open and getxattr, also where it sends no OPEN,
 * so on a shared mount they leave out whoever could not read the bytes at their source.
 * Everything here needs the lock.
 */
#pragma once

#include "tree/invalidate.h"

void node_stat(const struct tree *tree, const struct node *node, struct stat *stat);

/* Gives a file or directory that `user` has just made its owner and mode. */
void access_set_new(const struct tree *tree, struct meta *meta, uid_t user, mode_t mode);

/* A chmod by `user`, which the kernel has allowed. */
bool access_set_mode(const struct tree *tree, const struct node *node, struct meta *meta,
                     uid_t user, mode_t mode, struct error *err);

/* Who may read all of an arch's live kernels. */
struct audience access_of_arch(const struct tree *tree, const struct arch *arch);

/* Brings every view up to date after an entry's mode, its rows or their audience changed. */
void access_changed(struct tree *tree, struct entry *entry);
