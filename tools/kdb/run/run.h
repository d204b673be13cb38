/*
 * What the files of `kdb run` share. There is one thread, and no store is open across a fork.
 */
#pragma once

#include "base/digest_set.h"
#include "base/vector.h"
#include "store/store.h"

#include <sys/types.h>

struct catalog;

/* What was chosen. It owns its strings, and every path is absolute. */
struct plan {
    /* run_identity.c */
    char *library;  /* NULL if none was found */
    char *identity; /* one path component; NULL with neither a library nor a tag */
    char *sysdb;    /* MIOpen's own db directory, or NULL */
    bool embedded;
    bool hookable; /* the preloaded library can attach */

    /* run_userdb.c */
    char *userdb;
    char *state; /* on local disk: what was checked, and the files that serve without FUSE */

    /* run_shared.c; NULL without --shared */
    char *shared;
    char *packs;     /* the identity's directory in it, which may be missing */
    bool packs_hang; /* it did not answer, so it is not served */

    /* run.c */
    const char *given_source; /* --source, or NULL; borrowed */
    char *source;             /* SOURCE in full */
    char *files;              /* in `state`, for this choice of stores */
};

/* run.c */

/* Appends one path to a SOURCE. */
void plan_add_source(struct buffer *source, const char *path);

/* These append the stores beneath the user's, if there are any. */
void plan_add_system(const struct plan *plan, struct buffer *source);
void plan_add_shared(const struct plan *plan, struct buffer *source);

/* run_identity.c */

bool identity_check_tag(const char *tag, struct error *err);

/* `library` and `tag` are the options' values, or NULL. */
bool identity_find(struct plan *plan, char *const *command, const char *library, const char *tag,
                   struct error *err);

/* A file of this installation: beside kdb, else in `places` from there. NULL if there is none. */
char *identity_own_file(const char *name, const char *places);

/* run_userdb.c */

/* Picks and makes the user's directory. `given` is --userdb, or NULL. */
bool userdb_prepare(struct plan *plan, const char *given, struct error *err);

/* Waits until no other run is at work on this userdb. Closing the result, if any, lets go. */
int userdb_lock(const struct plan *plan);

/* Adds the paths of the user databases in both of MIOpen's layouts. The caller frees them. */
bool userdb_list(const struct plan *plan, struct vector *paths, struct error *err);

/* Whether the user database at `path` lies in userdb itself, not in a version directory. */
bool userdb_is_loose(const struct plan *plan, const char *path);

/* Opens one of them for reading. */
struct store *userdb_read(const char *path, struct error *err);

/* run_aside.c */

/* Sets aside what would make MIOpen throw in one user database. False if it cannot be served. */
bool aside_check(const struct plan *plan, const char *path);

/* run_census.c */

/* Notes which kernels the user has, and later says how many are new, and where. */
void census_take(const struct plan *plan, struct digest_set *census);
void census_report(const struct plan *plan, struct digest_set *census);

/* How many live rows are not in `census`. */
size_t census_count_new(const struct plan *plan, struct digest_set *census);

/* run_publish.c */

struct round {
    bool imports;             /* new kernels may be files: see import_files */
    bool thorough;            /* also publish again what the shared directory has lost */
    int64_t rest;             /* do nothing if this node had a round less than so long ago */
    _Atomic size_t published; /* grows with each pack */
};

/* Unless `thorough`, it touches the shared directory only if the user has new rows. */
bool publish_round(const struct plan *plan, struct round *round, struct error *err);

/* run_shared.c */

/* Zeroed, it does nothing. Times are on the steady clock. */
struct publisher {
    const struct plan *plan;
    struct errand *errand;
    pid_t pid;   /* of the child at work, if positive */
    size_t seen; /* how far that had come */
    int64_t interval, timeout, due, deadline;
    bool imports; /* the caller's to set, as for a round */
    bool hurried, thorough, timed_out, warned;
};

/* `given` is --shared, and the plan has an identity. Trouble with the directory is a warning. */
bool publisher_open(struct publisher *publisher, struct plan *plan, const char *given,
                    struct error *err);

/* Never waits. Returns the time until it must be called again, unless a child ends sooner. */
int64_t publisher_tend(struct publisher *publisher, bool at_once);

/* Starts a thorough round, now that the command has ended. Never waits. */
void publisher_wind_down(struct publisher *publisher);

/* The last round, and a line about all of them. */
void publisher_finish(struct publisher *publisher);
void publisher_close(struct publisher *publisher);

/* run_scratch.c */

/* A new private directory, whose path has nothing that LD_PRELOAD would misread. */
char *scratch_make(struct error *err);

/* Leaves alone whatever is mounted inside. */
void scratch_remove(const char *scratch);

/* run_mount.c */

/* A process that runs the driver, and clears up once kdb is gone, however it went. */
struct keeper {
    pid_t pid;
    int line; /* a socket to it, or -1 */
};

/* With a NULL `mountpoint` it only looks after `scratch`. */
bool keeper_start(struct keeper *keeper, const struct plan *plan, const char *scratch,
                  const char *mountpoint, struct error *err);

/* Waits until the mount answers. Otherwise `err` has the driver's reason. */
bool keeper_wait(const struct keeper *keeper, struct error *err);

/* Returns when the mount and the private directory are gone. May be called again. */
void keeper_stop(struct keeper *keeper);

/* False for the core's remarks on matters that `kdb run` takes care of. */
bool mount_is_news(const char *text);

/* run_stores.c and run_cache.c: serving without FUSE, under the lock */

/* Fills the new `directory` for MIOPEN_SYSTEM_DB_PATH. */
bool stores_serve(const struct plan *plan, struct catalog *catalog, const char *directory,
                  struct error *err);

/* Brings `.miopen/cache` in `plan->files` up to date. */
bool cache_serve(const struct plan *plan, struct catalog *catalog, struct error *err);

/*
 * In such a cache, a read-only file is a copy of a row, and a writable one is a kernel that no
 * database has yet.
 */
#define CACHE_DIRECTORY ".miopen/cache"
#define CACHE_COPY_MODE 0444

/* Calls `visit` for each kernel's file in the caches that `pattern` matches after `prefix`. */
typedef bool cache_visitor(void *context, const char *path, bool is_copy, struct error *err);
bool cache_walk(const char *prefix, const char *pattern, cache_visitor *visit, void *context,
                struct error *err);

/* run_import.c; under the lock */

/*
 * Stores the new kernels of every cache in the user database. Trouble is a warning. Returns how
 * many remain files, because their filesystem did not keep their args.
 */
size_t import_files(const struct plan *plan);

/* run_child.c */

/* Makes the signals that end a program do so for PID 1 too. */
void child_prepare(void);

/*
 * Runs the command to its end, and gives its wait status. `settings` are "NAME=value", or "NAME"
 * to unset. Signals stay blocked afterwards. A command that cannot be run exits 126 or 127.
 */
bool child_run(char *const *command, const struct vector *settings, struct publisher *publisher,
               int *status, struct error *err);

/* The exit status for a command that execvp refused with `code`. */
int child_refusal(const char *name, int code, struct error *err);

/* Ends kdb by the same signal as the command, or returns the status to exit with. */
int child_mirror(int status);
