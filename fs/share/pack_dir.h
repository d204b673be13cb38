/* One identity's packs, as one listing found them. For one thread. */
#pragma once

#include "share/withdrawn.h"
#include "source/spec.h"

struct pack_file {
    struct stamp stamp;
    struct vector archs; /* of its keys, as strings */
    size_t withdrawn;    /* how many of its keys are */
    char *problem;       /* why it is skipped, or NULL */
    bool fold;
    char path[];
};

struct pack_dir {
    const struct share_dir *dir;
    struct withdrawals withdrawals;
    struct vector packs; /* `struct pack_file`, highest precedence first */
    size_t skipped;      /* how many have a problem */
    bool lost_one;       /* to ENOENT, which on a network a cached stat may not show yet */
};

/* Fills the zeroed `listing`, which the caller frees, after a failure too. Reads only keys. */
bool pack_dir_list(struct pack_dir *listing, const struct share_dir *dir, struct error *err);
void pack_dir_free(struct pack_dir *listing);

/* Sets `fold` for the packs that need it, having checked every kernel in them. */
bool pack_dir_choose(struct pack_dir *listing, struct error *err);

/* Whether a pack has gone or changed since the listing, as when another compaction took it. */
bool pack_dir_is_stale(const struct pack_dir *listing);

/* Appends the packs to fold, or `all` that can be read. */
bool pack_dir_source(const struct pack_dir *listing, bool all, struct source_spec *source,
                     struct error *err);

/* Fails unless each key of `pack` is withdrawn or in `successor`, which may be NULL for no packs.
 */
bool pack_dir_check_replaced(const struct pack_dir *listing, const struct pack_file *pack,
                             struct catalog *successor, struct error *err);
