/* One identity's packs, as one listing found them. For one thread. */
#pragma once

#include "base/digest_set.h"
#include "share/withdrawn.h"
#include "source/spec.h"

struct pack_file {
    struct stamp stamp;
    struct vector archs; /* of its keys, as strings */
    size_t withdrawn;    /* how many of its keys are */
    char *problem;       /* why it is skipped, or NULL */
    char *copy;          /* on local disk, to be read in its place; or NULL */
    bool fold;
    char path[];
};

struct pack_dir {
    const struct share_dir *dir;
    struct withdrawals withdrawals;
    struct digest_set *unwanted; /* the caller's, or NULL: keys that count as withdrawn too */
    const char *mirror;          /* likewise: that of source/mirror.h */
    bool partial;                /* it has only a run of the packs */
    struct vector packs;         /* `struct pack_file`, highest precedence first */
    size_t skipped;              /* how many have a problem */
    bool lost_one;               /* to ENOENT, which on a network a cached stat may not show yet */
};

/* Fills the zeroed `listing`, which the caller frees, after a failure too. Reads only keys. */
bool pack_dir_list(struct pack_dir *listing, const struct share_dir *dir, struct error *err);

/* The same for some packs that follow each other, by their `names`. */
bool pack_dir_list_run(struct pack_dir *listing, const struct share_dir *dir,
                       const struct vector *names, struct error *err);
void pack_dir_free(struct pack_dir *listing);

/* Sets `fold` for the packs that need it, having checked every kernel in them. */
bool pack_dir_choose(struct pack_dir *listing, struct error *err);

/* Whether a pack has gone or changed since the listing, as when another compaction took it. */
bool pack_dir_is_stale(const struct pack_dir *listing);

/* Whether a kernel was withdrawn since the listing, which a new pack may have brought back. */
bool pack_dir_missed_withdrawal(const struct pack_dir *listing);

/* Appends the packs to fold, or `all` that can be read. */
bool pack_dir_source(const struct pack_dir *listing, bool all, struct source_spec *source,
                     struct error *err);

/* Fails unless each key of `pack` is withdrawn or in `successor`, which may be NULL for no packs.
 */
bool pack_dir_check_replaced(const struct pack_dir *listing, const struct pack_file *pack,
                             struct catalog *successor, struct error *err);
