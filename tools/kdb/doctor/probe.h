/* Finds out what a file is and what its rows hold, without judging it. Stores are opened frozen. */
#pragma once

#include "base/digest_set.h"
#include "kdb/cli/files.h"
#include "kdb/doctor/exam.h"

#include <unistd.h>

/* Whether the name is taken, even by a link that leads nowhere. */
bool is_present(const char *path);
bool can_access(const char *path, int rights);
bool is_mine(const char *path);
bool has_mode_bit(const char *path, mode_t bit);

/* `path`, or the nearest directory above it that exists. */
const char *nearest_present(struct exam *exam, const char *path);

/* Adds the wanted paths in `directory`, in order, but for hidden names. */
void list_directory(struct exam *exam, const char *directory, bool (*wanted)(const char *name),
                    struct vector *paths);

enum state {
    STATE_VALID, /* a store that MIOpen opens */
    STATE_MISSING,
    STATE_FORBIDDEN,
    STATE_UNREAD, /* reading failed or was refused, which says nothing of its bytes */
    STATE_EMPTY,
    STATE_POINTER,
    STATE_COMPRESSED,
    STATE_ARCHIVE,
    STATE_PACK, /* MIOpen's kernels, in a format that it does not open */
    STATE_TUNING,
    STATE_JUNK,
    STATE_DAMAGED,
    STATE_BUSY, /* it changed while it was being read */
};

struct probe {
    const char *path, *real;
    enum state state;
    enum cause cause;    /* of the failure to read it, if any */
    const char *problem; /* in words, unless it is valid */
    const char *tool;    /* what unpacks a compressed file, or the kind of an archive */
    off_t size;
    bool wal;

    /* Only from probe_rows. */
    size_t rows, private_rows, with_target_id, for_other_gpu, from_windows;
    size_t throwing;                   /* rows on which MIOpen would; only from probe_user_rows */
    const char *target_id, *other_gpu; /* the first of each */
    bool unhashed;                     /* the schema of early 2020 */
};

struct probe probe_open(struct exam *exam, const char *path);

/* Also visits every row, and adds its key's digest to `keys`. `arch` and `keys` may be NULL. */
struct probe probe_rows(struct exam *exam, const char *path, const char *arch,
                        struct digest_set *keys);

/* As probe_rows, and decodes each row as MIOpen would. */
struct probe probe_user_rows(struct exam *exam, const char *path);

/* As files_open_frozen, for one store. */
bool probe_files(struct files *files, const char *path, enum query_scope scope);
