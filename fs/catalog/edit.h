/* Changes to the user databases, for programs that have no tree. Each call is one transaction. */
#pragma once

#include "base/digest_set.h"
#include "catalog/catalog.h"

struct new_kernel {
    const char *arch;       /* a valid name */
    struct span name, args; /* its key */
    struct buffer object;   /* catalog_put frees it early */
    bool durable;           /* it is to survive a power cut */
    bool by_hand;           /* as for blob_encode */
    bool check;             /* warn if it is no code object for `arch` */

    struct buffer path, store; /* results: its path in the tree, and that of its database */
};

void new_kernel_free(struct new_kernel *kernel);

/* Stores it as a write through the mount would, waiting as long for another program's lock. */
bool catalog_put(struct catalog *catalog, struct new_kernel *kernel, struct error *err);

/* Deletes the user's rows at the kernel's path, as an unlink would. EROFS if there are none. */
struct kernel;
bool catalog_remove(struct catalog *catalog, const struct kernel *kernel, struct error *err);

#define ASIDE_DIRECTORY "set-aside"

/*
 * Takes the user's live rows with these ids out of MIOpen's sight, if they would still make it
 * throw, and logs that. Each becomes a plain file in ASIDE_DIRECTORY that remembers its key. A
 * draft over one of them stays.
 */
bool catalog_set_aside(struct catalog *catalog, struct digest_set *ids, struct error *err);

/* The same for rows that may be intact. In the log, `why` follows "rows that". */
bool catalog_set_aside_for(struct catalog *catalog, struct digest_set *ids, const char *why,
                           struct error *err);
