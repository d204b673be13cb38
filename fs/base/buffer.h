/*
 * Growable bytes, always followed by a NUL. A failed allocation sticks in `failed` and turns later
 * additions into no-ops, so a caller builds a whole value and checks once. Zeroed is empty.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/span.h"

#include <stdint.h>

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

#define AUTO_BUFFER AUTO(buffer_free)

void buffer_free(struct buffer *buffer);

/* Makes room for `more` bytes after the present ones, and returns where they start, or NULL. */
char *buffer_reserve(struct buffer *buffer, size_t more);

/* Sets the size, within what was reserved. */
void buffer_resize(struct buffer *buffer, size_t size);

void buffer_add(struct buffer *buffer, struct span bytes);
void buffer_add_text(struct buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);

/* Appends `size` bytes of a file, or as many as it has. False, with errno set, on failure. */
bool buffer_read_at(struct buffer *buffer, int fd, uint64_t offset, size_t size);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data ? buffer->data : "", buffer->size};
}

static inline bool buffer_ok(const struct buffer *buffer, struct error *err)
{
    return !buffer->failed || fail_memory(err);
}
