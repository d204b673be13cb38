/* What one `kdb run` has chosen. It has one thread, and no store is open across a fork. */
#pragma once

#include "base/vector.h"
#include "miopen/model.h"
#include "source/spec.h"

/* Part of each record of what `files` holds. It changes with the rules for what may be served. */
#define RUN_FILES_REVISION 1

/* A userdb's state, and the names in it that `kdb prune` knows too. */
#define STATE_DIRECTORY ".run"
#define FILES_PREFIX "files-"
#define MIRROR_PREFIX "mirror-"
#define RUNNING_FILE "running" /* each run holds a shared flock on it */

/* All its names, as patterns. A project that is its own userdb may have other files there. */
#define STATE_NAMES                                                                                \
    "*-" PATTERN_HEX64, "*-" PATTERN_HEX64 ".lock", "*-" PATTERN_HEX64 ".round", "copied-from-*",  \
        "distrusted", "import.lock", "suspect", "tuning.lock", TMPFILE_PREFIX "*" TMPFILE_SUFFIX,  \
        RUNNING_FILE

/* What a userdb holds beside the kernels. rocFFT's own name would make a mount serve its cache. */
#define TUNING_IN_USERDB "tuning"
#define ROCFFT_IN_USERDB "rocfft.db"

/* It owns the strings that are not const, and every path is absolute. */
struct run_config {
    /* The call */
    const char *given_source; /* --source, or NULL */
    const char *tag;          /* --tag, or NULL */
    bool given_library;       /* --miopen */
    bool shared_read_only;    /* --shared-read-only */
    bool given_userdb;        /* --userdb or --tag */

    /* identity_find */
    struct model model;
    struct model outside; /* inside a run of the same library: with the user's own cache */
    const char *library;  /* NULL if none was found */
    const char *identity; /* one path component; NULL with neither a library nor a tag */
    const char *version;  /* the library's, or NULL */
    const char *sysdb;    /* MIOpen's own db directory, or NULL */
    bool embedded;        /* it opens no store, and gets the preloaded library */
    bool hookable;        /* that library can attach */

    /* placement_choose */
    char *userdb;    /* for MIOPEN_CUSTOM_CACHE_DIR */
    char *databases; /* for the driver: the same, or this version's directory among several */
    char *expected; /* the build ID of the library, else that which the userdb remembers, or NULL */
    char *state; /* on local disk: records of what is done, and the files that serve without FUSE */
    char *files; /* those files, for this choice of stores */
    struct vector caches; /* directories outside the userdb with this library's kernels */
    char *enclosing;      /* another library's userdb, inside which this one lies; or NULL */
    bool claimed;         /* the userdb remembered no library before this run */

    /* records_place and fft_place */
    bool tuning_is_ours;        /* it lies in the userdb, and MIOPEN_USER_DB_PATH must say so */
    char *tuning;               /* the job's directory of find and tuning records */
    const char *tuning_trouble; /* why the user's own gave way, or NULL */
    char *rocfft;               /* rocFFT's cache, or NULL if the user's is no local file */

    /* publisher_open; NULL without --shared */
    char *shared;
    char *packs;         /* the identity's directory in it, which may be missing */
    bool packs_unusable; /* root must not go there */
    char *mirror;        /* of `packs`, in the state directory; from placement_choose */
};

void run_config_free(struct run_config *config);

/* The system stores as the user knows them, or NULL. */
const char *run_config_stores(const struct run_config *config);

/* Appends the stores beneath the user's: the system's, then with `packs` the shared ones. */
bool run_config_add_stores(const struct run_config *config, bool packs, struct source_spec *source,
                           struct error *err);
