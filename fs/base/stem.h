/*
 * A kernel_name as part of a file name. Every name has its own stem:
 *
 *   - a final ".o" is dropped, and a name without one gets a lone "%" at the end;
 *   - "/", "%" and control bytes become %XX;
 *   - what is still too long is cut, and ends in "%~" and the md5 of the whole name.
 */
#pragma once

#include "base/buffer.h"

/* Leaves room for ".<digest>.co" in a file name of 255 bytes. */
#define STEM_MAX 239

struct stem {
    char text[STEM_MAX + 1];
};

struct stem stem_of(struct span name);

/* Whether the stem is that of an overlong name, which cannot be worked out from it. */
bool stem_is_cut(struct span stem);

/* Appends the name that has this stem. False if it is cut, or is not how stem_of spells one. */
bool stem_to_name(struct span stem, struct buffer *name);

/*
 * A kernel's file in `.miopen/cache`, which for an ordinary name is that name. It is the stem with
 * its ".o" back or its "%" gone, unless that would leave "", "." or "..".
 */
struct cache_name {
    char text[STEM_MAX + sizeof ".o"];
};

struct cache_name stem_to_cache_name(const char *stem);

/* EINVAL or ENAMETOOLONG unless `name` is how stem_to_cache_name spells one. */
bool stem_from_cache_name(const char *name, struct stem *stem, struct error *err);

/* A file made in `.miopen/cache/<arch>/` as ".cu<N>.<anything>" tells the mount the CU count. */
#define CU_HINT_PREFIX ".cu"
