/*
 * SOURCE: from what the user typed to the store files that it stands for, now and later.
 * A source is used by one thread at a time.
 */
#pragma once

#include "base/vector.h"
#include "miopen/model.h"
#include "source/spec.h"

struct source;

struct source_file {
    char *path; /* absolute, under the name that the user knows */
    char *real; /* the same, with its links resolved */
    struct stamp stamp;
    bool named;       /* given in SOURCE itself, not found in a directory */
    bool replaceable; /* a pack, in any part: it may vanish as SOURCE_PACKS describes */
    bool published;   /* it lies in a SOURCE_PACKS part */
    bool mirrored;    /* `real` is its stand-in in that part's mirror */
};

static inline bool source_is_same_file(const struct source_file *file, const char *real,
                                       const struct stamp *stamp)
{
    return stamp_same_file(&file->stamp, stamp) || strcmp(file->real, real) == 0;
}

/*
 * Lists `spec` for the first time, and keeps no pointer into it.
 * Nothing at or under `mountpoint`, which is resolved or NULL, is ever listed or entered.
 */
struct source *source_open(const struct source_spec *spec, const char *mountpoint,
                           struct error *err);
void source_close(struct source *source);

/* If a part is this `directory`, which may be NULL, its stores go by sysdb_rank. `auto` implies it.
 */
bool source_set_sysdb(struct source *source, const char *directory, struct error *err);

/*
 * Polls, and returns whether the files or their stamps changed. Cheap enough to call four
 * times a second; a network filesystem, or a directory on FUSE, is left alone for about a minute
 * (KDBFS_POLL_SECONDS) at a time, unless `urgent`.
 * If a directory cannot be listed for any reason but its absence, its old listing stays.
 */
bool source_refresh(struct source *source, bool urgent);

/* Each `struct source_file` once, highest precedence first. Valid until the next refresh. */
const struct vector *source_files(const struct source *source);

/* The same for the same files, unchanged. It waits until any later change would alter it. */
uint64_t source_digest_files(const struct vector *files, uint64_t seed);

/* The directories in SOURCE, as strings. */
const struct vector *source_directories(const struct source *source);

/* The default for `userdb`, or NULL. */
const char *source_default_userdb(const struct source *source);

/*
 * With `auto`, its MIOpen; else NULL. The user databases in its `run_userdb`, loose or in the
 * version directory, rank next after the default `userdb`.
 */
const struct model *source_model(const struct source *source);

/* Opens a file for reading, unpacking it first if it is compressed. Errors name `file->path`. */
struct store *source_open_store(const struct source_file *file, struct error *err);

/* The same as a snapshot, also of a database that is in use. */
struct store *source_open_frozen(const struct source_file *file, struct error *err);
