/*
 * Who may read something: everybody, or besides root at most one user and one group. Where the true
 * answer is more intricate, it errs towards fewer readers. A zeroed one is everybody.
 */
#pragma once

#include "base/stamp.h"

#define NO_USER ((uid_t)-1)
#define NO_GROUP ((gid_t)-1)
#define AUDIENCE_NOBODY ((struct audience){true, NO_USER, NO_GROUP})

struct audience {
    bool restricted;
    uid_t user;  /* or NO_USER */
    gid_t group; /* or NO_GROUP */
};

static inline bool audience_equal(struct audience a, struct audience b)
{
    return a.restricted == b.restricted && a.user == b.user && a.group == b.group;
}

/* Those who are in both. */
struct audience audience_intersect(struct audience a, struct audience b);

/* Those whom `mode` gives `right`, which is R_OK or X_OK. The owner counts, as they can chmod. */
struct audience audience_of_mode(uid_t owner, gid_t group, mode_t mode, mode_t right);

/*
 * Those who can search every directory on the way to a file and read it, by modes and POSIX ACLs.
 * `real` is absolute and has no links. It opens nothing. False, and `audience` stays as it is, if
 * the path no longer leads to the inode in `stamp`.
 */
bool audience_of_file(const char *real, const struct stamp *stamp, struct audience *audience);
