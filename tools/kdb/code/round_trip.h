/* Source for a code object, which is given out only once it has been seen to assemble back. */
#pragma once

#include "base/buffer.h"

/* Into the empty `source`. Of a bundle it takes the code for `arch`. Errors name no file. */
bool round_trip_source(struct span object, const char *arch, struct buffer *source,
                       struct error *err);
