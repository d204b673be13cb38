/* Whole-buffer compression. Callable from any thread. Errors name the cause, but no file. */
#pragma once

#include "base/buffer.h"

enum codec {
    CODEC_RAW,
    CODEC_BZIP2,
    CODEC_ZSTD,
    CODEC_ZLIB
};

/* "raw", "bzip2", "zstd" or "zlib". */
const char *codec_name(enum codec codec);

/* Tells bzip2 and zstd by their magic numbers; anything else is raw. */
enum codec codec_detect(struct span bytes);

/*
 * Decodes `input` into the empty `out`. It must come to exactly `size` bytes, OBJECT_MAX at most:
 * decoding stops as soon as it is past `size`. Damage is EIO.
 */
bool codec_decode(enum codec codec, struct span input, size_t size, struct buffer *out,
                  struct error *err);

/* The same, with a ZSTD_DDict for zstd, or NULL. */
struct ZSTD_DDict_s;
bool codec_decode_with(const struct ZSTD_DDict_s *dictionary, enum codec codec, struct span input,
                       size_t size, struct buffer *out, struct error *err);

/* Compresses into the empty `out`, which stays empty where bzip2 saves nothing. */
bool codec_bzip2(struct span input, int level, struct buffer *out, struct error *err);
