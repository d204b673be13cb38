/*
 * Which kernels the user has, as a set of digests, so that new ones can be counted. MIOpen may
 * write them itself, so only the databases tell.
 */
#pragma once

#include "base/digest_set.h"
#include "kdb/run/userdb.h"

/* Zeroed is empty. */
struct census {
    struct digest_set rows;
    size_t added; /* since an earlier census */
    char *place;  /* the database that has those, or NULL unless it is just one */
    bool busy;    /* a database could not be read for now */
};

void census_free(struct census *census);

/* Fills the zeroed `census`. Says nothing of trouble: the check at the start has. */
void census_take(const struct run_config *config, struct digest_set *earlier,
                 struct census *census);

/* For taking one along with other work: the digest of a row in the database at `path`. */
bool census_row(const char *path, struct store *store, const struct store_key *key,
                uint64_t *digest, struct error *err);

/* Likewise: a digest of the files' stamps, taken first, which spares a later census all reading. */
uint64_t census_stamp(const struct vector *paths);
