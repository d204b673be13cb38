/* File names and directories. A returned `char *` is the caller's, and NULL if memory ran out. */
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

/* The kind of network filesystem that holds `path` or its nearest ancestor, as "NFS", or NULL. */
const char *path_network_kind(const char *path);

/* Likewise, whether it is any FUSE filesystem, where a look may cost a trip to a server. */
bool path_is_on_fuse(const char *path);

static inline bool path_is_networked(const char *path)
{
    return path_network_kind(path) != NULL;
}

/*
 * Makes a directory and those missing above it, and syncs each new name. What root makes belongs
 * to the owner of the nearest directory that existed.
 */
bool path_make_directories(const char *path, struct error *err);

/* Gives the new file `fd` to the owner of `directory_fd`, if root made it. Sets errno. */
bool path_inherit_owner(int fd, int directory_fd);

/* Makes the names in a directory durable. */
bool path_sync_directory(const char *path, struct error *err);

/*
 * As path_make_directories, but follows no link, and returns an O_PATH descriptor of the
 * directory, or -1.
 */
int path_make_resolved(const char *path, struct error *err);

/* As path_sync_directory, by descriptor. Sets errno. */
bool path_sync_at(int directory_fd);
