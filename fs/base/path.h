/* File names, as text. A returned `char *` is the caller's, and NULL if memory ran out. */
#pragma once

#include <stdbool.h>

/* Puts one slash between the two. */
char *path_join(const char *directory, const char *name);

/* What follows the last slash. */
const char *path_base(const char *path);

/* What comes before the last slash: "/" for "/a", "." for "a". */
char *path_directory(const char *path);

/*
 * From the working directory, with no "." part and no doubled or trailing slash. Links are not
 * resolved, so a ".." after a name stays. NULL, with errno set, on failure, as for "".
 */
char *path_absolute(const char *path);

/* Whether `path` is `directory` or inside it, by their text. Nothing is under NULL. */
bool path_is_under(const char *path, const char *directory);

/* Whether it is a name in that very directory. */
bool path_is_in(const char *path, const char *directory);

/* In any letter case. `extension` starts with its dot. */
bool path_has_extension(const char *path, const char *extension);
