/*
 * What a job's MIOpen will do, worked out without running it. It writes nothing. Paths are
 * absolute, and need not exist.
 */
#pragma once

#include "base/error.h"
#include "miopen/gpus.h"
#include "miopen/locate.h"

/* Zeroed asks about any job that is started from this environment. */
struct model_query {
    /* Ends with NULL. The settings of a leading `env` count, and then no other thread may run. */
    char *const *command;
    const char *library; /* take this one, and search for none */
    const char *home;    /* in place of HOME */
};

enum model_build {
    BUILD_STOCK, /* also assumed for a library that is unknown */
    BUILD_EMBEDDED,
    BUILD_FILE_CACHE,
    BUILD_NO_CACHE, /* compiled out, as with BUILD_DEV: it opens no kernel store at all */
};

enum model_answer {
    ANSWER_UNKNOWN,
    ANSWER_NO,
    ANSWER_YES
};

/* It owns its strings. */
struct model {
    char *library; /* NULL if none was found */
    enum origin origin;
    struct error unread; /* why a library that was found cannot be read; else its code is 0 */

    /* Of libMIOpen_private where `library` only wraps that. Each may be NULL. */
    char *identity;      /* the build ID, else a digest of the file */
    char *version;       /* the name of its version directory: "3.4.0." */
    char *tuning_suffix; /* in the names of the user's tuning files: "HIP.3_4_0_" */
    enum model_build build;
    bool exports_load, exports_save; /* miopen::LoadBinary and miopen::SaveBinary */
    bool can_attach;                 /* the preloaded library can stand in for its cache */

    char *installed;                   /* its own db directory, or NULL with no installation */
    char *system;                      /* MIOPEN_SYSTEM_DB_PATH, else `installed` */
    enum model_answer tries_bare_arch; /* "gfx908.kdb" after "gfx90878.kdb", from ROCm 5.7 */

    /*
     * The directory of its .ukdb files. Unless `cache_is_exact`, they may lie in a version
     * directory inside it.
     */
    char *cache;
    bool cache_is_exact;
    bool cache_is_diverted;         /* as `tuning_is_diverted` */
    bool cache_disabled;            /* by MIOPEN_DISABLE_CACHE */
    enum model_answer adds_version; /* under MIOPEN_CUSTOM_CACHE_DIR */
    char *tuning;                   /* the user's find and tuning results */
    char *tuning_spelling;          /* the same as MIOpen spells it, for tuning/lock.h */
    bool tuning_is_given;           /* by MIOPEN_USER_DB_PATH */
    bool tuning_is_diverted;        /* off a network, into the temporary directory */
    char *forced_search;            /* a NAME=value as in model_forces_search, or NULL */
    char *rocfft_cache;             /* ROCFFT_RTC_CACHE_PATH, also if it is empty; or NULL */
    char *home, *temporary;         /* as MIOpen takes them */

    /* The default --userdb of `kdb run`. NULL if this user has no place for one. */
    char *run_userdb;

    struct gpus gpus;
};

/* Fills the zeroed `model`, which the caller frees, after a failure too. */
bool model_ask(const struct model_query *query, struct model *model, struct error *err);
void model_free(struct model *model);

/* Whether it keeps no kernel on disk, so that only the preloaded library can serve it. */
static inline bool model_needs_preload(const struct model *model)
{
    return model->build == BUILD_EMBEDDED || model->build == BUILD_NO_CACHE;
}

/*
 * Where its .ukdb files go with MIOPEN_CUSTOM_CACHE_DIR set to `directory`. `exact` is as
 * `cache_is_exact`. The caller frees the path, which is NULL if memory ran out.
 */
char *model_cache_under(const struct model *model, const char *directory, bool *exact);

/* Whether MIOpen takes a switch's value, which may be NULL, for on. */
bool model_means_on(const char *value);

/* Whether this NAME=value makes MIOpen search in every process, whatever records it has. */
bool model_forces_search(const char *setting);
