/* The names in a directory that is held by descriptor. Callable from any thread. */
#pragma once

#include "base/vector.h"

#include <sys/stat.h>

/* In a pattern: a 64-bit number in hex. */
#define PATTERN_HEX16 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define PATTERN_HEX64 PATTERN_HEX16 PATTERN_HEX16 PATTERN_HEX16 PATTERN_HEX16

/* Adds those that match the shell pattern, but for "." and "..", sorted. `path` is for `err`. */
bool dirlist_read(int directory, const char *path, const char *pattern, struct vector *names,
                  struct error *err);

/*
 * A listing can lack both a name that goes and one that comes meanwhile. This one is made again, up
 * to `tries` times in all, until the directory has not changed under it; else it fails with EAGAIN,
 * and `names` has the last. `status` gets the directory's, from before that listing.
 */
bool dirlist_read_stable(int directory, const char *path, const char *pattern, unsigned tries,
                         struct vector *names, struct stat *status, struct error *err);

/* For `tries`: more than any number of other programs can overtake in a row. */
#define DIRLIST_TRIES 1000
