/* File names, as text. A returned `char *` is the caller's, and NULL if memory ran out. */
#pragma once

#include "base/error.h"

/* Puts one slash between the two. */
char *path_join(const char *directory, const char *name);

/* What follows the last slash. */
const char *path_base(const char *path);

/* What comes before the last slash: "/" for "/a", "." for "a". */
char *path_directory(const char *path);

/*
 * From the working directory, with no "." part and no doubled or trailing slash. Links are not
 * resolved, so a ".." after a name stays. NULL, with errno set, on failure.
 */
char *path_absolute(const char *path);

/* Whether `path` is `directory` or inside it, by their text. Nothing is under NULL. */
bool path_is_under(const char *path, const char *directory);

/* In any letter case. `extension` starts with its dot. */
bool path_has_extension(const char *path, const char *extension);

/* For callers that have not moved to filesystem.h and directory.h yet. */
const char *filesystem_network_kind(const char *path);
bool directory_make(const char *path, struct error *err);
bool directory_sync(const char *path, struct error *err);
bool directory_sync_at(int directory_fd);
#define path_network_kind filesystem_network_kind
#define path_is_networked(path) (filesystem_network_kind(path) != NULL)
#define path_make_directories directory_make
#define path_sync_directory directory_sync
#define path_sync_at directory_sync_at
