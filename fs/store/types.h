/* What the store's interface (store.h) and its formats (format.h) both speak of. */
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

/* What callers may know of a format. Each format has one of these, so its address tells it. */
struct store_traits {
    const char *description; /* for messages, such as "a kdbfs pack" */
    const char *directory;   /* where an arch lists its keys, if they are all in one place */
    bool names_directories;  /* each key has its own: the device code of libraries */
    bool one_arch;           /* false if each row names its own */
    bool loadable;           /* stock MIOpen opens it */
    bool immutable;          /* never edited: only published whole, and removed once compacted */
    bool edited_in_place;    /* its program writes to it, whatever its name */
    bool portable_blobs;     /* any store of the format decodes another's blobs */
};

/* Whether its kernels are another library's than MIOpen, and so are only ever read. */
static inline bool store_is_foreign(const struct store_traits *traits)
{
    return traits->directory || traits->names_directories;
}

/* Names one row. The id alone does not: SQLite reuses it. */
struct store_key {
    int64_t id;
    struct span name, args;
    struct span arch;      /* absent unless the format records one for each row */
    struct span directory; /* only in a scan, and only with `names_directories` */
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
    bool checked;          /* it is raw, and is known to have that md5 */
    const char *rejection; /* why MIOpen would throw on the row even if it decodes, or NULL */
};

static inline void blob_free(struct blob *blob)
{
    buffer_free(&blob->bytes);
}

/*
 * Gets each key, with its info where the format has them at hand and NULL elsewhere. The spans
 * last until it returns. It may call the store, and returns false, with `err` set, to stop.
 */
typedef bool store_visitor(void *context, const struct store_key *key,
                           const struct object_info *info, struct error *err);

/* Gets one line of a report, which lasts until it returns. False, with `err` set, stops. */
typedef bool damage_visitor(void *context, struct span line, struct error *err);

enum store_change {
    STORE_SAME,
    STORE_EDITED,   /* a shared store has new commits: scan it again */
    STORE_REPLACED, /* it is gone, or another file: open the path again */
};

/* The least id of a row that salvage found by its shape alone. */
#define STORE_CARVED_ID (INT64_C(1) << 62)
