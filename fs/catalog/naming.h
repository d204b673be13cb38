/* From a key to its path, `<solver>/<stem>.<digest>.co`, and back. Pure functions. */
#pragma once

#include "base/md5.h"
#include "base/stem.h"
#include "store/types.h"

#define DIGEST_DIGITS 12

/* A file name can pass 255 bytes only where two digests collide and one is spelled in full. */
#define FILE_NAME_MAX (STEM_MAX + sizeof "." - 1 + MD5_DIGITS + sizeof ".co" - 1)

struct file_name {
    char text[FILE_NAME_MAX + 1];
};

struct file_name naming_file(const char *stem, struct md5 md5, size_t digits);

/*
 * Appends "<directory>/<file>" for a kernel of another library. In a fixed `directory` it has a
 * digest of its args. Else the key names the directory, and `mark` ends the file's stem.
 */
void naming_foreign(const char *directory, const struct store_key *key, const char *arch,
                    const char *mark, struct buffer *path);

/* The directory for a stem: its solver's, else its own first part, which goes in `scratch`. */
const char *naming_solver(const char *stem, struct stem *scratch);

/* Whether `directory` is in the table of solvers. */
bool naming_is_solver(const char *directory);

/* Splits `<stem>.<digest>.co`, without judging the stem. */
bool naming_split(const char *file, struct span *stem, struct span *digest);

/* Whether this is how the tree spells the path of some key. False also if memory ran out. */
bool naming_is_kernel(const char *directory, const char *file, struct error *err);
