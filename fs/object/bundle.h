/* Clang's offload bundles, plain and compressed. A bundle borrows the bytes it was opened on. */
#pragma once

#include "base/codec.h"
#include "base/cursor.h"

struct bundle {
    struct buffer decoded; /* empty for a plain bundle */
    struct span bytes;
    struct cursor table;
    uint64_t entries_left;
};

struct bundle_entry {
    struct span id; /* offload kind, target triple, processor and features */
    struct span bytes;
};

#define AUTO_BUNDLE AUTO(bundle_close)

/* Whether `bytes` start as a bundle does, as far as they go. */
bool bundle_begins(struct span bytes);

/*
 * Decodes into the zeroed `bundle`, and checks that every entry is there. The error is ENOEXEC for
 * what is no bundle of a known version, EFBIG past OBJECT_MAX, and EIO if cut off or damaged.
 */
bool bundle_open(struct bundle *bundle, struct span bytes, struct error *err);
void bundle_close(struct bundle *bundle);

/* The next entry that is for an AMD GPU and is not empty. */
bool bundle_next(struct bundle *bundle, struct bundle_entry *entry);

/* The rest reads a bundle's first bytes alone, for those who leave the others in their file. */

struct bundle_wrapper {
    enum codec codec; /* CODEC_RAW for a plain bundle, which has no wrapper */
    uint64_t header_size;
    uint64_t total_size; /* with the header; 0 in version 1, which does not tell */
    uint64_t plain_size;
};

/* Where an entry lies, from the start of the plain bundle. */
struct bundle_slot {
    struct span id;
    uint64_t offset, size;
};

bool bundle_read_wrapper(struct span head, struct bundle_wrapper *wrapper, struct error *err);
bool bundle_read_table(struct span head, struct cursor *table, uint64_t *count, struct error *err);

/* False if the table ends there. */
bool bundle_read_slot(struct cursor *table, struct bundle_slot *slot);
bool bundle_is_for_gpu(struct span id);
