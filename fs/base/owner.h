/*
 * Lets root act with a user's file rights: their uid and groups in the place of its own, for the
 * calling thread only. For anyone but root, nothing here has any effect.
 */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <sys/stat.h>

/* A uid of 0 stands for no other user. */
struct owner {
    uid_t uid;
    gid_t gid;
};

/* Root that has dropped its capabilities counts as an ordinary user. */
bool owner_is_root(void);

/* The user who could have put the link or hard link `file` into `directory`. */
struct owner owner_of_link(const struct stat *directory, const struct stat *file);

/* What to restore at the end of the block. */
struct acting {
    bool active;
    int group_count, death_signal;
    gid_t *groups;
};

#define AUTO_ACTING(variable) AUTO(acting_end) struct acting variable = {0}

/* These set errno. After a failure, the caller must not go on with root's rights. */
bool act_as(struct acting *acting, struct owner owner);
bool act_as_owner_of(struct acting *acting, int directory_fd);

void acting_end(struct acting *acting);
