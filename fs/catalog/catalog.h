/*
 * All stores as one set of keys, each at its path, with the row that MIOpen would load on top.
 * Read it through catalog/query.h, and change it through catalog/edit.h. Any thread may call these.
 */
#pragma once

#include "base/bounds.h"
#include "base/buffer.h"
#include "base/vector.h"
#include "miopen/target.h"
#include "source/spec.h"

struct catalog;

/* Starts the kernel_args of drafts and plain files, so no kernel's args may. */
#define PRIVATE_KEY_PREFIX "kdbfs:"

#define CATALOG_DEFAULT_CACHE_SIZE (64 * MIB)

struct catalog_config {
    const struct source_spec *spec; /* SOURCE */
    const char *userdb;             /* as typed; NULL for SOURCE's default */
    const char *sysdb;              /* as typed; NULL for the directories in SOURCE */
    const char *mountpoint;         /* resolved; NULL without a mount */
    unsigned cu;                    /* 0 if not given */
    size_t cache_size;
    bool read_only;
    bool follow_miopen; /* see source/userdb.h; `auto` implies it */
    bool shared;        /* other users see the rows, so follow who may read each store */
    bool salvage; /* with `read_only`: take what can be read of a store that a mount would refuse */
    bool frozen;  /* with `read_only`: take snapshots, and so touch not even a -shm file */
    bool dormant; /* it is empty until catalog_wake (catalog/watch.h) */
    bool no_wait; /* as for a mount: leave out a user database that is locked or half made */
};

/* Opens every store and reads its keys. Starts no thread, and must not be followed by a fork. */
struct catalog *catalog_open(const struct catalog_config *config, struct error *err);

/* All that was taken from it must have been freed. NULL is allowed. */
void catalog_close(struct catalog *catalog);

static inline void cleanup_catalog(struct catalog **catalog)
{
    catalog_close(*catalog);
}

/* False if it was opened read-only, or has no userdb. */
bool catalog_is_writable(const struct catalog *catalog);

/* Whether a mounted store is one that programs change in place. */
bool catalog_has_user_database(struct catalog *catalog);

/* Where user databases go, or NULL without a userdb or memory. The caller frees it. */
char *catalog_user_directory(struct catalog *catalog);

/* See userdb_other_mode. It lasts as long as the catalog. */
const char *catalog_other_mode(const struct catalog *catalog, const char *arch);

/* MIOpen's own db directories, for source/sysdb.h. Fixed. */
const struct vector *catalog_sysdb(const struct catalog *catalog);

struct catalog_stats {
    uint64_t kernels;        /* files with a row */
    uint64_t shared_kernels; /* of those, the ones that a `packs=` part supplies */
    uint64_t stores;
    uint64_t store_bytes; /* as they were when opened */
    uint64_t hits;        /* loads that found the object decoded */
    uint64_t decodes;
    uint64_t commits;
    uint64_t cache_bytes;
};

struct catalog_stats catalog_stats(struct catalog *catalog);

enum row_state {
    ROW_LIVE,
    ROW_DRAFT,
    ROW_PLAIN,
    ROW_FOREIGN, /* "live" to users, as rocFFT or another library would load it; read-only */
};

const char *row_state_name(enum row_state state);
