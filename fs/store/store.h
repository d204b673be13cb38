/*
 * One database file, in any format: recognise it, list its keys, read its rows.
 *
 * Stores are untrusted: nothing in their schemas runs, and every size is checked. Every error names
 * the file. All functions may run on many threads at once, each on a connection from a pool, and
 * none leaves a transaction open. A store must not cross a fork.
 *
 * Never open and close a store's file by other means while it is open here: that would drop the
 * process's locks on it.
 */
#pragma once

#include "base/codec.h"
#include "base/md5.h"
#include "base/stamp.h"

struct store;

enum store_access {
    STORE_FROZEN,   /* a snapshot: takes no locks and leaves nothing beside the file */
    STORE_SHARED,   /* read-only, and follows a program that has it open; else as frozen */
    STORE_WRITABLE, /* a user database, perhaps still empty: see store/sqlite/writer.h */
};

enum store_format {
    STORE_MIOPEN,
    STORE_ROCFFT,
    STORE_PACK
};

/* What callers may know of a format. Each format has one of these, so its address tells it. */
struct store_traits {
    const char *description; /* for messages, such as "a kdbfs pack" */
    const char *directory;   /* NULL if its keys are MIOpen's; else where an arch lists them */
    bool one_arch;           /* false if each row names its own */
    bool loadable;           /* stock MIOpen opens it */
    bool immutable;          /* never edited: only published whole, and removed once compacted */
    bool edited_in_place;    /* its program writes to it, whatever its name */
    bool portable_blobs;     /* any store of the format decodes another's blobs */
};

/* Names one row. The id alone does not: SQLite reuses it. */
struct store_key {
    int64_t id;
    struct span name, args;
    struct span arch; /* absent unless the format records one for each row */
};

/* What a row says about its code object. */
struct object_info {
    struct md5 md5;
    uint32_t size;
    bool hashed; /* false where the format keeps no md5 */
};

/* A row's content as it is stored. The caller frees `bytes`. */
struct blob {
    struct buffer bytes;
    struct object_info info;
    enum codec codec;
    const char *rejection; /* why MIOpen would throw on the row even if it decodes, or NULL */
};

static inline void blob_free(struct blob *blob)
{
    buffer_free(&blob->bytes);
}

/*
 * `path` is absolute, with its links resolved. On failure, `err->cause` says what the file is
 * instead; a compressed store is CAUSE_COMPRESSED.
 */
struct store *store_open(const char *path, enum store_access access, struct error *err);

/*
 * A snapshot for rescuing rows: it opens a truncated file too, or one that has lost its first page.
 * A scan looks for rows in every way it can, and so visits a key several times, under other ids
 * too.
 */
#define STORE_CARVED_ID (INT64_C(1) << 62) /* the least of those */
struct store *store_salvage(const char *path, struct error *err);

void store_close(struct store *store);

static inline void cleanup_store(struct store **store)
{
    store_close(*store);
}

const char *store_path(const struct store *store);
enum store_format store_format(const struct store *store);

const struct store_traits *store_traits(const struct store *store);

/* The file as it was opened. If its owner, group or mode change, it is STORE_REPLACED. */
const struct stamp *store_stamp(const struct store *store);

/*
 * Until the end of the enclosing block, this thread's calls fail with EBUSY at once where they
 * would wait for another program's lock. Elsewhere they wait up to 5 s, or fail with EINTR.
 */
#define STORE_NO_WAIT                                                                              \
    AUTO(store_restore_waiting) __attribute__((unused)) bool waited = store_set_waiting(false)

/* Returns the earlier setting. */
bool store_set_waiting(bool waits);

static inline void store_restore_waiting(const bool *waited)
{
    store_set_waiting(*waited);
}

/* Whether a failure to read lies in the store's bytes, and so will last as long as they do. */
static inline bool store_error_is_damage(const struct error *err)
{
    return err->code == EIO && err->cause != CAUSE_UNREADABLE && err->cause != CAUSE_OUTPUT;
}

/* False if each row names its own arch. */
bool store_has_one_arch(const struct store *store);

/* Whether this store follows other programs' commits, rather than being a snapshot. */
bool store_is_shared(const struct store *store);

/*
 * Gets each key, with its info where the format has them at hand and NULL elsewhere. The spans
 * last until it returns. It may call the store, and returns false, with `err` set, to stop.
 */
typedef bool store_visitor(void *context, const struct store_key *key,
                           const struct object_info *info, struct error *err);

/*
 * Visits every key and reads no blob. Past a damaged page it goes on with what can be reached, may
 * visit a key twice, and then fails with CAUSE_DAMAGED.
 */
bool store_scan(struct store *store, store_visitor *visit, void *context, struct error *err);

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

enum store_change {
    STORE_SAME,
    STORE_EDITED,   /* a live store has new commits: scan it again */
    STORE_REPLACED, /* it is gone, or another file: open the path again */
};

/* What other programs did since the last call. One thread at a time, and never beside a writer. */
enum store_change store_check(struct store *store);

/*
 * Lets go of a live store's file, which must happen before its path is opened again. Its rows are
 * ESTALE from then on. A frozen store keeps serving its snapshot for as long as it can.
 */
void store_retire(struct store *store);
