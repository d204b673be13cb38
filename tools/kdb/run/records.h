/*
 * The job's find and tuning records. A line in its directory is its own, or a copy: from the
 * directory that the bare job would have used, or from the shared cache. ledger.h
 * remembers the copies, which follow their source and are no searches. Own lines always stay.
 */
#pragma once

#include "kdb/run/config.h"
#include "share/records.h"

/* Chooses `config->tuning`, once there is a userdb. */
bool records_place(struct run_config *config, bool in_userdb, struct error *err);

/* Whether its path is relative, and so leads elsewhere from another working directory. */
bool records_may_wander(const struct run_config *config);

/* In a directory of ours: adds the user's records, and repairs. Trouble is a warning. */
void records_prepare(const struct run_config *config);

/* Adds the shared ones. Only `at_start` do copies give way to better ones, or get withdrawn. */
bool records_take(const struct run_config *config, const struct shared_records *shared,
                  bool at_start, size_t *taken, struct error *err);

/* Reads those that this MIOpen could use. `digests` gets those of all but the shared copies. */
bool records_read_own(const struct run_config *config, struct tuning_set *set,
                      struct digest_set *digests, struct error *err);

/* Fills the empty `lines` before the job. False if some file could not be read. */
bool records_census(const struct run_config *config, struct digest_set *lines);

/* Zeroed is empty. */
struct searches {
    struct tuning_set all;
    struct tuning_set found; /* of those, a record for each problem that was searched */
    size_t count;
};

void searches_free(struct searches *searches);

/* After the job. False if some file could not be read. */
bool records_find_searches(const struct run_config *config, struct digest_set *before,
                           struct searches *searches);
