/*
 * The store files that one path stands for, kept up to date: the file itself, or those in a
 * directory. It only ever calls stat on them: to open and close a database would drop the
 * process's locks on it. One thread at a time.
 */
#pragma once

#include "base/resolve.h"
#include "source/source.h"

struct file_listing;

enum listing_kind {
    LISTING_FILE,
    LISTING_STORES,
    LISTING_PACKS, /* see SOURCE_PACKS */
    LISTING_USER_DATABASES,
    LISTING_LIBRARIES, /* see SOURCE_LIBS; its files may change and go, but none comes */
};

/* `path` is absolute, and may be missing. Fails if it is there and cannot be listed. */
struct file_listing *listing_open(const char *path, enum listing_kind kind, enum purpose purpose,
                                  struct error *err);

/* The same, where only `version` counts as a version directory: none for "", and any for NULL. */
struct file_listing *listing_open_version(const char *path, const char *version,
                                          enum listing_kind kind, enum purpose purpose,
                                          struct error *err);

/* The packs in the mirror `local`, under the paths that they have in `remote`. */
struct file_listing *listing_open_mirror(const char *local, const char *remote, struct error *err);
void listing_close(struct file_listing *listing);

/* From now on, a pack that is complete gets no more stats while its directory is unchanged. */
void listing_set_remote(struct file_listing *listing);

/* Returns whether the files changed. Warns once about each trouble. */
bool listing_refresh(struct file_listing *listing, bool thorough);

/* As `struct source_file`, highest precedence first. Valid until a refresh returns true. */
const struct vector *listing_files(const struct file_listing *listing);

/* The path, or the version directory inside it that it stands for. */
const char *listing_path(const struct file_listing *listing);
