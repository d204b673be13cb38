/*
 * Which MIOpen a userdb belongs to. Versions share keys, so one must never get another's kernels.
 * The record is a text file in the userdb, with a line for each part that is known:
 *
 *     kdbfs-userdb 1
 *     build 8c0f...
 *     version 3.4.0.
 *     tag torch-2.6
 *
 * A reader ignores other lines, and takes a file with another first line for another library's.
 */
#pragma once

#include "base/error.h"

#include <linux/limits.h>

#define CLAIM_FILE ".miopen-identity"

/* A part that is unknown is empty. */
struct claim {
    char build[NAME_MAX + 1], version[NAME_MAX + 1], tag[NAME_MAX + 1];
    bool unreadable; /* damaged, or of a newer format */
};

/* Any of them may be NULL. */
struct claim claim_of(const char *build, const char *version, const char *tag);

/* Zeroed if the directory has no record. */
struct claim claim_read(const char *directory);

/* Whether the library `ours` may use the kernels of `owner`. */
bool claim_admits(const struct claim *owner, const struct claim *ours);

/*
 * Records `ours` unless the directory remembers a library already, or another tag. `before` gets
 * what it remembered. Of ranks that start together, one comes first.
 */
bool claim_take(const char *directory, const struct claim *ours, struct claim *before,
                struct error *err);

/* Undoes claim_take, if the record is still that of `ours`. */
void claim_drop(const char *directory, const struct claim *ours);
