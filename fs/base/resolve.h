/*
 * Follows links one step at a time, so as to stop short of what must not be touched: the process's
 * own mount, where a lookup could deadlock, and whatever a user's link would lead root to.
 *
 * Root follows a link, symbolic or hard, that another user could have planted only where it gives
 * that user nothing new. The result is only a name, in which the user can swap in a link at any
 * time, so open it through directory.h. Callable from any thread, once the mount point is set.
 */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

enum purpose {
    FOR_READING, /* a user's link may lead to what that user can read */
    FOR_WRITING, /* a user's link may lead into a directory of their own, and be no hard link */
};

/* A process serves one mount. `mountpoint` is resolved; NULL changes nothing. */
void resolve_avoid(const char *mountpoint);

/*
 * Resolves `path`, whose end need not exist. `status` describes the result, with a mode of 0 if it
 * is missing. The caller frees the result.
 */
char *resolve_path(const char *path, enum purpose purpose, struct stat *status, struct error *err);

/* The same, and cheaper, for a name in a resolved directory that no user's link led to. */
char *resolve_name(const char *directory, const char *name, enum purpose purpose,
                   struct stat *status, struct error *err);

/* Whether resolving failed because it must not go there, rather than because it could not. */
static inline bool resolve_refused(const struct error *err)
{
    return err->code == EDEADLK || err->code == EPERM;
}

/* Refuses a resolved database if root must not write to one of SQLite's files beside it. */
bool resolve_check_sidecars(const char *database, struct error *err);

/* As openat with O_PATH, of what comes before the last slash. Follows no link. */
int resolve_open_parent(int at, const char *path);

/* As access(2), for the ids that this thread acts with. It sets errno. */
bool resolve_permits(int at, const char *path, int rights);
