/*
 * Follows links one step at a time, so as to stop short of what must not be touched: the process's
 * own mount, where a look-up could deadlock, and whatever a user's link would lead root to.
 * Callable from any thread, once the mount point is set. Opens nothing.
 */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

enum links {
    LINKS_ALL,
    LINKS_TRUSTED, /* as root, none that another user could have put there */
};

/* A process serves one mount. `mountpoint` is resolved; NULL changes nothing. */
void resolve_avoid(const char *mountpoint);

/*
 * Resolves the absolute `path`, whose end need not exist. `status` describes the result, with a
 * mode of 0 if it is missing. The caller frees the result.
 */
char *resolve_path(const char *path, enum links links, struct stat *status, struct error *err);

/* The same, and cheaper, for a name in a resolved directory. */
char *resolve_name(const char *directory, const char *name, enum links links, struct stat *status,
                   struct error *err);

/* Whether resolving failed because it must not go there, rather than because it could not. */
static inline bool resolve_refused(const struct error *err)
{
    return err->code == EDEADLK || err->code == EPERM;
}

/* As root, refuses a resolved database that another user could have hard-linked into place. */
bool resolve_check_hard_links(const char *database, struct error *err);
