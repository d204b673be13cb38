#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->failed || more >= SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + more + 1;
    if (needed > buffer->capacity) {
        size_t capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        data[buffer->size] = '\0';
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    if (size >= buffer->capacity)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, struct span bytes)
{
    char *end = buffer_reserve(buffer, bytes.size);
    if (!end || bytes.size == 0)
        return;
    memcpy(end, bytes.data, bytes.size);
    buffer_resize(buffer, buffer->size + bytes.size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, span_of(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int size = vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *end = buffer_reserve(buffer, (size_t)size);
    if (!end)
        return;
    va_start(values, format);
    vsnprintf(end, (size_t)size + 1, format, values);
    va_end(values);
    buffer_resize(buffer, buffer->size + (size_t)size);
}

bool buffer_read_at(struct buffer *buffer, int fd, uint64_t offset, size_t size)
{
    errno = ENOMEM;
    for (char *end = buffer_reserve(buffer, size); end;) {
        ssize_t count = size ? pread(fd, end, size, (off_t)offset) : 0;
        if (count == 0 || (count < 0 && errno != EINTR))
            return count == 0;
        size_t got = count < 0 ? 0 : (size_t)count;
        buffer_resize(buffer, buffer->size + got);
        end += got;
        offset += got;
        size -= got;
    }
    return false;
}
