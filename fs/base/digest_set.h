/* A set of 64-bit digests that can be kept in a file, to remember what is done. Zeroed is empty. */
#pragma once

#include "base/buffer.h"

struct digest_set {
    struct buffer values; /* a failed allocation only makes it forget */
    bool sorted;
};

void digest_set_free(struct digest_set *set);
void digest_set_add(struct digest_set *set, uint64_t value);
void digest_set_merge(struct digest_set *set, const struct digest_set *other);
bool digest_set_is_empty(const struct digest_set *set);
bool digest_set_has(struct digest_set *set, uint64_t value);
bool digest_set_equal(struct digest_set *a, struct digest_set *b);

/* A missing or unreadable file is an empty set, and one that cannot be saved is deleted. */
void digest_set_load(struct digest_set *set, const char *path);
void digest_set_save(struct digest_set *set, const char *path);
