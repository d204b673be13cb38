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

/* Keeps only the values that `other` has, or with `has` false those that it lacks. */
void digest_set_filter(struct digest_set *set, struct digest_set *other, bool has);
size_t digest_set_count(struct digest_set *set);

/* In ascending order. They last until the set changes. */
const uint64_t *digest_set_values(struct digest_set *set, size_t *count);
bool digest_set_equal(struct digest_set *a, struct digest_set *b);

/* A missing or unreadable file is an empty set, and one that cannot be saved is deleted. */
void digest_set_load(struct digest_set *set, const char *path);
void digest_set_save(struct digest_set *set, const char *path);

/* The same for a set that holds only while what `tag` stands for does. Else `set` stays empty. */
bool digest_set_recall(struct digest_set *set, const char *path, uint64_t tag);
void digest_set_keep(struct digest_set *set, const char *path, uint64_t tag);
