/*
 * JSON on standard output, built with Jansson. For one thread.
 *
 * The output is ASCII. Text is always a string, with a NUL as \u0000. Where its bytes are not
 * UTF-8, each stray byte becomes U+FFFD, and a second member, "<key>_hex", holds all of the bytes
 * in hex. Text that is unknown is null.
 *
 * A function that adds to `*object` or `*array` frees it and sets it to NULL if memory runs out,
 * and does nothing from then on. So a caller builds a whole value, and printing it is the check.
 */
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdint.h>

/* Both take `value`, and count NULL as a failed allocation. */
void json_put(json_t **object, const char *key, json_t *value);
void json_push(json_t **array, json_t *value);

void json_put_text(json_t **object, const char *key, struct span text);
void json_put_string(json_t **object, const char *key, const char *text);
void json_put_number(json_t **object, const char *key, uint64_t number);

/* A string by itself, for an array. It has no "_hex", so stray bytes cannot be recovered. */
json_t *json_text(struct span text);

/* Takes `value`, prints it indented, and flushes. */
bool json_print(json_t *value, struct error *err);

/* Takes `value`, and appends it as json_print would print it. */
bool json_format(json_t *value, struct buffer *out, struct error *err);

/* A top-level array that is never in memory as a whole: one item to a line. Zeroed is empty. */
struct json_stream {
    bool begun;
};

/* Takes `item`. */
bool json_stream_add(struct json_stream *stream, json_t *item, struct error *err);

/* Closes the array, and flushes. */
bool json_stream_end(const struct json_stream *stream, struct error *err);
