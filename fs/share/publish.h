/* Adds the kernels that one node alone has to a shared directory. Any step may hang. */
#pragma once

#include "base/digest_set.h"
#include "catalog/query.h"
#include "source/spec.h"

/* zstd's. SIGKILL may be seconds away, and compacting compresses again. */
#define SHARE_QUICK_LEVEL 6

/* Where new packs go. */
struct outlet {
    const char *directory;     /* DIR/IDENTITY, which is made with the first pack */
    _Atomic size_t *published; /* grows with each pack, by its kernels */
    struct vector *names;      /* gets each pack's name, which the caller frees */

    /* The keys that this node has offered before. A directory that was pruned gets none again. */
    struct digest_set *offered;
    uint64_t (*digest)(const struct store_key *key);
};

struct publication {
    struct outlet outlet;
    const char *userdb;               /* where the node's own kernels are */
    const char *databases;            /* the same, or the one version directory in it that counts */
    const struct source_spec *source; /* every store that the node has, `directory` included */

    /* Asked once the keys are read, so that the answer covers them all. A no is ECANCELED. */
    bool (*is_allowed)(const void *context);
    const void *context;
};

/* Leaves out what is damaged or withdrawn, and each key that a store outside `userdb` has. */
bool share_publish(const struct publication *publication, struct error *err);

/* Adds these kernels as new packs, but for damaged ones. */
bool share_write_packs(const struct outlet *outlet, struct catalog *catalog,
                       const struct vector *kernels, struct error *err);
