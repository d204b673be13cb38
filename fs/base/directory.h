/*
 * The only safe way for root to reach a file where another user can write. It opens the directory
 * under the rules of resolve.h, with no race, and changes things only through that descriptor and
 * with the rights of the directory's owner, so that what it makes is theirs:
 *
 *     AUTO_CLOSE int directory = directory_open(path, false, err);
 *     AUTO_ACTING(acting);
 *     if (directory >= 0 && act_as_owner_of(&acting, directory))
 *         renameat(directory, "a", directory, "b");
 *
 * Other users get what the plain system calls do. Callable from any thread.
 */
#pragma once

#include "base/error.h"

/* An O_PATH descriptor of a directory to write in, or -1. `make` makes and syncs missing ones. */
int directory_open(const char *path, bool make, struct error *err);

/* The same, where no descriptor is needed. */
bool directory_make(const char *path, struct error *err);

/* Makes the names in a directory durable. The second sets errno. */
bool directory_sync(const char *path, struct error *err);
bool directory_sync_at(int directory_fd);

/* As open and unlink, with EPERM for a link that root refuses. The types are SQLite's. */
int safe_open(const char *path, int flags, int mode);
int safe_unlink(const char *path);
