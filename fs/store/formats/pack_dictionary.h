/* The zstd side of writing a pack. */
#pragma once

#include "base/buffer.h"
#include "base/md5.h"

#include <zstd.h>

#define PACK_LEVEL_MAX 19

/* Objects that stand for the whole pack, to train its dictionary on. Zeroed is empty. */
struct pack_sample {
    struct buffer bytes; /* one after another */
    struct buffer sizes; /* a size_t for each */
    struct buffer seen;  /* a struct md5 for each */
};

/* Returns whether the sample wants more. A lack of memory shows in pack_writer_begin. */
bool pack_sample_add(struct pack_sample *sample, struct span object, struct md5 md5);
void pack_sample_free(struct pack_sample *sample);

/* `frame` is the dictionary as it is stored. Both stay empty if it costs more than it saves. */
bool pack_train(const struct pack_sample *sample, struct buffer *dictionary, struct buffer *frame,
                struct error *err);

/* Compresses into the empty `frame`. A `dictionary`, if there is one, brings its own level. */
bool pack_frame(ZSTD_CCtx *context, const ZSTD_CDict *dictionary, int level, struct span bytes,
                struct buffer *frame, struct error *err);
