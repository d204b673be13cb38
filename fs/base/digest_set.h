/* A set of 64-bit digests that can be kept in a file, to remember what is done. Zeroed is empty. */
#pragma once

#include "base/buffer.h"

struct marks {
    struct buffer values; /* a failed allocation only makes it forget */
    bool sorted;
};

void marks_free(struct marks *marks);
void marks_add(struct marks *marks, uint64_t value);
bool marks_has(struct marks *marks, uint64_t value);
bool marks_equal(struct marks *a, struct marks *b);

/* A missing or unreadable file is an empty set, and one that cannot be saved is deleted. */
void marks_load(struct marks *marks, const char *path);
void marks_save(struct marks *marks, const char *path);
