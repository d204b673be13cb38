/*
 * Reads a file or a pipe, and decompresses it on the way if it starts as a compressed one does, in
 * bounded memory. Several streams may follow each other. Errors name no file. For one thread.
 */
#pragma once

#include "base/codec.h"

#include <stdint.h>

/* "bzip2", "zstd", "gzip" or "xz", which is also its program's name; or NULL. */
const char *stream_compression(struct span head);

/* The same by a name's extension. */
const char *stream_compression_of_name(const char *path);

struct stream;

/* It borrows `fd`, and reads from its position. */
struct stream *stream_open(int fd, struct error *err);

/* The same for one zstd or zlib stream, whatever follows it. */
struct stream *stream_open_single(int fd, enum codec codec, struct error *err);

/* How many bytes it has read from the file and not decoded. */
size_t stream_unused(const struct stream *stream);

void stream_close(struct stream **stream);

/* Fills `out` unless the stream ends first. What came before a fault is given before the fault. */
bool stream_read(struct stream *stream, char *out, size_t room, size_t *size, struct error *err);

/* How many bytes it has read from the file since the last call, for a progress bar. */
size_t stream_take_progress(struct stream *stream);
