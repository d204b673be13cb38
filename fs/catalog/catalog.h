/*
 * All stores as one set of keys, each at its path, with the row that MIOpen would load on top.
 *
 * Locking: `catalog_lock` guards every structure in catalog/entry.h, and is never held across I/O.
 * The functions here take it themselves. Writers first take the write lock (catalog/edit.h).
 */
#pragma once

#include "base/bounds.h"
#include "base/lock.h"
#include "base/vector.h"
#include "catalog/entry.h"

#define CATALOG_DEFAULT_CACHE_SIZE (64 * MIB)

struct catalog_config {
    const char *source;     /* SOURCE as typed */
    const char *userdb;     /* as typed; NULL for SOURCE's default */
    const char *sysdb;      /* as typed; NULL for the directories in SOURCE */
    const char *mountpoint; /* resolved; NULL without a mount */
    unsigned cu;            /* 0 if not given */
    size_t cache_size;
    bool read_only;
    bool salvage; /* with `read_only`: take what can be read of a store that a mount would refuse */
};

/* Opens every store and reads its keys. Starts no thread, and must not be followed by a fork. */
struct catalog *catalog_open(const struct catalog_config *config, struct error *err);

/* Every reference to an entry, a row or content must have been dropped. */
void catalog_close(struct catalog *catalog);

static inline void cleanup_catalog(struct catalog **catalog)
{
    catalog_close(*catalog);
}

struct lock *catalog_lock(struct catalog *catalog);

/* Its children are the archs. */
struct entry *catalog_root(const struct catalog *catalog);

/* False if it was opened read-only, or has no userdb. */
bool catalog_is_writable(const struct catalog *catalog);

/* Whether a mounted store is one that programs change in place. */
bool catalog_has_user_database(struct catalog *catalog);

/* Where user databases go, or NULL without a userdb or memory. The caller frees it. */
char *catalog_user_directory(struct catalog *catalog);

/* MIOpen's own db directories, for source/sysdb.h. Fixed. */
const struct vector *catalog_sysdb(const struct catalog *catalog);

/* Runs under the lock, after an entry came, went, or had its rows changed. */
typedef void catalog_observer(void *context, struct entry *entry);
void catalog_observe(struct catalog *catalog, catalog_observer *observer, void *context);

/* Takes in what other programs did. `urgent` also looks at network filesystems. */
void catalog_refresh(struct catalog *catalog, bool urgent);

/* Starts and stops a thread that refreshes four times a second, and tidies up when all is quiet. */
bool catalog_start_watching(struct catalog *catalog, struct error *err);
void catalog_stop_watching(struct catalog *catalog);

struct catalog_stats {
    uint64_t kernels; /* files with a row */
    uint64_t stores;
    uint64_t store_bytes; /* as they were when opened */
    uint64_t hits;        /* loads that found the object decoded */
    uint64_t decodes;
    uint64_t commits;
    uint64_t cache_bytes;
};

struct catalog_stats catalog_stats(struct catalog *catalog);
