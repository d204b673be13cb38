/* The zstd side of writing a pack. For the files of this folder. */
#pragma once

#include "store/formats/pack_writer.h"

#include <zstd.h>

/* `frame` is the dictionary as it is stored. Both stay empty if it costs more than it saves. */
bool pack_train(const struct pack_sample *sample, struct buffer *dictionary, struct buffer *frame,
                struct error *err);

/* Compresses into the empty `frame`. A `dictionary`, if there is one, brings its own level. */
bool pack_frame(ZSTD_CCtx *context, const ZSTD_CDict *dictionary, int level, struct span bytes,
                struct buffer *frame, struct error *err);
