/*
 * One file of kernels, in any format: recognise it, list its keys, read its rows.
 *
 * Stores are untrusted: nothing in them runs, and every size is checked. Every error names the
 * file. All functions may run on many threads at once, and none leaves a transaction open. They
 * wait for another program's lock as wait.h says. A store must not cross a fork.
 *
 * Never open and close a store's file by other means while it is open here: that would drop the
 * process's locks on it.
 */
#pragma once

#include "store/types.h"
#include "store/wait.h"

/*
 * `path` is absolute, with its links resolved. On failure, `err->cause` says what the file is
 * instead. A database that is being made or written is CAUSE_EMPTY, EBUSY or ESTALE, never broken.
 */
struct store *store_open(const char *path, enum store_access access, struct error *err);

/* Whether store_open would fail with CAUSE_COMPRESSED. It reads only the first bytes. */
bool store_is_compressed(const char *path);

/* Whether it is a library with a fat binary, a code object or a .kpack archive. It reads headers.
 */
bool store_has_device_code(const char *path);

/*
 * A snapshot for rescuing rows: it opens a truncated file too, or one that has lost its first page.
 * A scan looks for rows in every way it can, and so visits a key several times, under other ids
 * too.
 */
struct store *store_salvage(const char *path, struct error *err);

/* Resolves `path` and opens it STORE_FROZEN, which leaves its times and its directory's alone. */
struct store *store_snapshot(const char *path, struct error *err);

/* As store_open, among the formats of a list that ends with NULL. They get `context`. */
struct format;
struct store *store_open_among(const struct format *const *formats, const char *path,
                               enum store_access access, const void *context, struct error *err);

void store_close(struct store *store);

static inline void cleanup_store(struct store **store)
{
    store_close(*store);
}

const char *store_path(const struct store *store);
const struct store_traits *store_traits(const struct store *store);

/* The file as it was opened. If its owner, group or mode change, it is STORE_REPLACED. */
const struct stamp *store_stamp(const struct store *store);

/* Whether a failure to read lies in the store's bytes, and so will last as long as they do. */
static inline bool store_error_is_damage(const struct error *err)
{
    return err->code == EIO && err->cause != CAUSE_UNREADABLE && err->cause != CAUSE_OUTPUT;
}

/* Whether a shared store of this process has the file open. */
bool store_is_open_here(const struct stamp *file);

/* Of its arch, name and args. */
uint64_t store_key_digest(const struct store_key *key);

/* Whether this store follows other programs' commits, rather than being a snapshot. */
bool store_is_shared(const struct store *store);

/*
 * Visits every key and reads no blob. Past a damaged page it goes on with what can be reached, may
 * visit a key twice, and then fails with CAUSE_DAMAGED.
 */
bool store_scan(struct store *store, store_visitor *visit, void *context, struct error *err);

/* The same for the rows with an id above `after`, at a cost that follows them. May be ENOTSUP. */
bool store_scan_after(struct store *store, int64_t after, store_visitor *visit, void *context,
                      struct error *err);

/* About how many rows it has, or 0. It costs a page or two. */
size_t store_estimate(struct store *store);

/* These two fail with ESTALE if the row or the file is gone, and with EIO if it is damaged. */
bool store_measure(struct store *store, const struct store_key *key, struct object_info *info,
                   struct error *err);
bool store_fetch(struct store *store, const struct store_key *key, struct blob *blob,
                 struct error *err);

/* Decodes a blob of this store into the empty `object`, and checks its size and md5. */
bool store_decode(struct store *store, const struct blob *blob, struct buffer *object,
                  struct error *err);

/* The same for serving: a fast checksum that the blob carries may stand in for its md5. */
bool store_decode_quickly(struct store *store, const struct blob *blob, struct buffer *object,
                          struct error *err);

/* Runs the format's own check of its structure, if it has one. Damage is no failure here. */
bool store_check_integrity(struct store *store, damage_visitor *visit, void *context,
                           struct error *err);

/* What other programs did since the last call. One thread at a time, and never beside a writer. */
enum store_change store_check(struct store *store);

/*
 * Lets go of a shared store's file, which must happen before its path is opened again. Its rows are
 * ESTALE from then on. A frozen store keeps serving its snapshot for as long as it can.
 */
void store_retire(struct store *store);
