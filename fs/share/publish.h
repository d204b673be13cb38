/* Adds the kernels that one node alone has to a shared directory. Any step may hang. */
#pragma once

#include "catalog/query.h"
#include "source/spec.h"

struct publication {
    const char *directory;            /* DIR/IDENTITY, which is made with the first pack */
    const char *userdb;               /* where the node's own kernels are */
    const char *databases;            /* the same, or the one version directory in it that counts */
    const struct source_spec *source; /* every store that the node has, `directory` included */
    _Atomic size_t *published;        /* grows with each pack, by its kernels */

    /* Asked once the keys are read, so that the answer covers them all. A no is ECANCELED. */
    bool (*is_allowed)(const void *context);
    const void *context;
};

/* Leaves out what is damaged or withdrawn, and each key that a store outside `userdb` has. */
bool share_publish(const struct publication *publication, struct error *err);

/* Adds these kernels as new packs, but for damaged ones. `published` grows with each pack. */
bool share_write_packs(const char *directory, struct catalog *catalog, const struct vector *kernels,
                       _Atomic size_t *published, struct error *err);
