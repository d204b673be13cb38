/* Without FUSE, for stock builds: a db directory of links, with one real store for each arch. */
#pragma once

#include "catalog/query.h"
#include "kdb/run/config.h"

/* The links are kept from run to run. Zeroed is empty. Use it under the state directory's lock. */
struct stores {
    const struct run_config *config;
    char *links, *record;
    struct vector sysdb; /* as catalog_sysdb */
    uint64_t inputs;     /* a digest of the files that the links follow from */
    bool current;        /* else they need stores_update */
};

/* Reads no store. */
bool stores_survey(struct stores *stores, const struct run_config *config,
                   const struct source_spec *source, struct error *err);

/* Unless the catalog is `complete`, the next run does this again. */
bool stores_update(const struct stores *stores, struct catalog *catalog, bool complete,
                   struct error *err);

/* Fills the new `directory` for MIOPEN_SYSTEM_DB_PATH. */
bool stores_serve(const struct stores *stores, const char *directory, struct error *err);
void stores_free(struct stores *stores);
