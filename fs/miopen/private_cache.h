/* Where kdbfs keeps files of its own for a user. Callable from any thread. */
#pragma once

#include "base/error.h"

/*
 * Makes the first of $XDG_CACHE_HOME/kdbfs, ~/.cache/kdbfs and /var/tmp/kdbfs-UID that belongs to
 * this user and that neither a group nor others can write: whoever can write a kernel there runs
 * code on the GPU. With `local`, it is not on a network, and XDG_CACHE_HOME rules out HOME.
 * The caller frees the path. An error is about the last choice.
 */
char *private_cache_directory(bool local, struct error *err);

/*
 * The default --userdb of `kdb run` for an identity, which may be NULL: user/IDENTITY in the local
 * directory above. Makes nothing. The caller frees it. NULL if there is no such directory.
 */
char *private_cache_userdb(const char *identity);

/* Whether the directory that holds such a `userdb` is there by now, and is this user's alone. */
bool private_cache_holds(const char *userdb);
