/*
 * What one round gives to the shared directory and takes from it. It runs in a child of the
 * publisher's, since any step may hang. A node's ranks take turns, and the state directory tells
 * them what has been done.
 */
#pragma once

#include "base/digest_set.h"
#include "kdb/run/config.h"

#include <stdint.h>

struct traffic {
    _Atomic size_t kernels, records, rocfft;
};

/* In memory that the child shares with kdb. */
struct exchange {
    /* What this round is to do */
    bool takes, gives;
    bool at_start;           /* take everything, and let copies follow their source */
    bool thorough;           /* also give again what the directory has lost */
    bool imports;            /* new kernels may be files */
    bool copies;             /* do nothing but bring the large packs too onto the node */
    bool hurried;            /* SIGKILL may be near, so fold nothing */
    struct digest_set *used; /* as in run/uses.h, or NULL */
    int64_t rest;            /* do nothing if this node had a round less than so long ago */

    /* Whether the userdb's kernels are known to be the identity's, or NULL. */
    bool (*is_sure)(void *context);
    void *context;

    /* Of all rounds. They grow with each file. */
    struct traffic taken, given;
    _Atomic size_t steps;   /* other signs of life */
    struct message skipped; /* the first file of records that could not be read, or empty */
};

/* Goes on past a part that fails, and then gives its error. */
bool exchange_round(const struct run_config *config, struct exchange *exchange, struct error *err);

static inline size_t traffic_total(const struct traffic *traffic)
{
    return traffic->kernels + traffic->records + traffic->rocfft;
}
