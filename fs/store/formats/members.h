/*
 * What the formats of ROCm's own device code share: a table of the code objects in one file, which
 * is read once. The file is opened anew for each read, since an installation has thousands.
 */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "store/format.h"

#define MEMBERS_MAX 1000000

/* Where a code object is. */
struct member_place {
    uint64_t offset, size; /* of its stored bytes */
    enum codec codec;
    bool in_stream; /* it is only a part of the stream at `offset`: `size` bytes, after `skip` */
    uint64_t skip;
    uint64_t object_size; /* once it is decoded */
};

/* The state of such a store. */
struct members {
    struct vector list;
    struct arena arena;
    struct error *damage; /* the first, or NULL */
};

/* The store's file, or -1. ESTALE if its path leads to another now. */
int members_open_file(const struct store *store, struct error *err);

/* Replaces `out` with `size` bytes, or as many as the file has. */
bool members_read_at(int fd, uint64_t offset, size_t size, struct buffer *out, struct error *err);

/* Replaces `out` with `size` bytes of what a stream decodes to, or with as many as it has. */
bool members_decode_at(int fd, const struct member_place *place, struct buffer *out,
                       struct error *err);

/* "librocblas" for "lib/librocblas.so.5". Any other file keeps its whole name. */
struct span members_library_of(struct span path);

/*
 * Lists it as `<arch>/<library>/<name>.co`. `target` is its target ID, whose features are added to
 * the name if it is to be `marked`.
 */
bool members_add(struct store *store, struct span library, struct span name, struct span target,
                 bool marked, struct member_place place, struct error *err);

/* Notes that a part cannot be read, and fails only for what is no damage. */
bool members_note_damage(struct store *store, struct error *err);

/* Ends `open`, which fails if there is nothing but damage. */
bool members_finish(struct store *store, struct error *err);

void members_close(struct store *store);
bool members_scan(struct store *store, store_visitor *visit, void *context, struct error *err);
bool members_read(struct store *store, const struct store_key *key, bool with_bytes,
                  struct blob *blob, struct error *err);

#define MEMBERS_OPERATIONS                                                                         \
    .state_size = sizeof(struct members), .close = members_close, .scan = members_scan,            \
    .read = members_read
