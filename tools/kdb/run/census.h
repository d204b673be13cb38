/*
 * Which kernels the user has, as a set of digests, so that new ones can be counted. MIOpen may
 * write them itself, so only the databases tell. A row counts by its arch, key and md5, and not by
 * its id or its file, so one that has only moved is not new.
 */
#pragma once

#include "base/bounds.h"
#include "base/digest_set.h"
#include "kdb/run/userdb.h"

/* In a census at the start: a database could not be read, so its rows would look new later. */
#define CENSUS_INCOMPLETE 1

/* Zeroed is empty. */
struct census {
    struct digest_set rows;

    /* Since an earlier census */
    struct vector new_keys; /* `struct store_key`, with its arch; each key once */
    size_t replaced;        /* rows with a known key and other bytes */
    char *place;            /* the database that has all those, or NULL unless it is just one */
    bool busy;              /* a database could not be read for now */
};

void census_free(struct census *census);

/* Fills the zeroed `census`. Says nothing of trouble: the check at the start has. */
void census_take(const struct run_config *config, struct digest_set *earlier,
                 struct census *census);

bool census_add_new(struct census *census, const struct store_key *key, struct error *err);

/* For taking one along with other work. A census holds all three. */
struct row_digests {
    uint64_t key, place, content;
};

/*
 * An md5 lies behind its blob. So in a large database, a row that `known` has at this place is
 * taken to be unchanged, and its `place` stands for its `content`. MIOpen and kdbfs give a row that
 * they replace a new id. `known` may be NULL.
 */
bool census_row(const char *path, struct store *store, const struct store_key *key,
                struct digest_set *known, struct row_digests *digests, struct error *err);
void census_add_row(struct digest_set *rows, const struct row_digests *digests);

/* The `key` of those. */
uint64_t census_key(const char *path, const struct store_key *key);

#define CENSUS_LARGE (4 * MIB)

/* Likewise: a digest of the files' stamps, taken first, which spares a later census all reading. */
uint64_t census_stamp(const struct vector *paths);
