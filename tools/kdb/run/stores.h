/* Without FUSE, for stock builds: a db directory of links, with one real store for each arch. */
#pragma once

#include "catalog/query.h"
#include "kdb/run/config.h"

/* Fills the new `directory` for MIOPEN_SYSTEM_DB_PATH. Under the state directory's lock. */
bool stores_serve(const struct run_config *config, struct catalog *catalog, const char *directory,
                  struct error *err);
