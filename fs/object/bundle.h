/* Clang's offload bundles, plain and compressed. A bundle borrows the bytes it was opened on. */
#pragma once

#include "base/buffer.h"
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
