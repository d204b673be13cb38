/*
 * Users and groups: from the files in /etc, and else from getent(1), which knows LDAP and its like.
 * libc's own functions would load the system's NSS modules, and those crash a static program.
 * Callable from any thread.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define ACCOUNT_GROUPS_MAX 256

struct account_groups {
    int count;                     /* 0 if nobody has the uid */
    gid_t ids[ACCOUNT_GROUPS_MAX]; /* the primary one first */
};

/* An answer may be a minute old, since it may come over a network. */
struct account_groups account_groups_of(uid_t uid);

/* The home directory of the effective user, looked up once. NULL if there is none. */
const char *account_own_home(void);

/* False if there is no such name. */
bool account_find_user(const char *name, uid_t *uid);
bool account_find_group(const char *name, gid_t *gid);
