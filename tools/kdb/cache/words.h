/* Sizes, ages and caches as people say them. No state. */
#pragma once

#include "kdb/cache/cache.h"

#define DAY INT64_C(86400) /* in seconds */

struct words {
    char text[48];
};

/* "1.5 GiB" */
struct words words_for_size(uint64_t size);

/* "3 days ago", for seconds since 1970. */
struct words words_for_time(int64_t time);

/* Appends its version and tag, or for want of both the name of its directory. */
void words_for_cache(const struct kernel_cache *cache, struct buffer *out);

/* A number with one of the units s, m, h, d, w and y. */
bool words_read_age(const char *text, int64_t *seconds);
