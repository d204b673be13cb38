/* What one `kdb run` has chosen. It has one thread, and no store is open across a fork. */
#pragma once

#include "source/spec.h"

/* It owns its strings, and every path is absolute. */
struct run_config {
    /* identity_find */
    char *library;  /* NULL if none was found */
    char *identity; /* one path component; NULL with neither a library nor a tag */
    char *sysdb;    /* MIOpen's own db directory, or NULL */
    bool embedded;
    bool hookable; /* the preloaded library can attach */

    /* userdb_prepare */
    char *userdb;
    char *state; /* on local disk: records of what is done, and the files that serve without FUSE */
    char *files; /* those files, for this choice of stores */

    /* publisher_open; NULL without --shared */
    char *shared;
    char *packs;         /* the identity's directory in it, which may be missing */
    bool packs_unusable; /* it did not answer, or root must not go there */

    const char *given_source; /* --source, or NULL; borrowed */
};

void run_config_free(struct run_config *config);

/* The system stores as the user knows them, or NULL. */
const char *run_config_stores(const struct run_config *config);

/* Appends the stores beneath the user's: the system's, then with `packs` the shared ones. */
bool run_config_add_stores(const struct run_config *config, bool packs, struct source_spec *source,
                           struct error *err);
