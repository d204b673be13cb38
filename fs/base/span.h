/* Borrowed bytes. Keys are spans, not strings: a store may put any byte in them, NUL too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct span {
    const char *data; /* NULL means "absent", which differs from empty */
    size_t size;
};

/* For printf's "%.*s". Cut short, because a key can be far longer than a message. */
#define SPAN_BRIEF(span) (int)((span).size < 200 ? (span).size : 200), (span).data

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline struct span span_head(struct span span, size_t size)
{
    return (struct span){span.data, size < span.size ? size : span.size};
}

static inline struct span span_skip(struct span span, size_t size)
{
    size = size < span.size ? size : span.size;
    return size ? (struct span){span.data + size, span.size - size} : span;
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(struct span span, const char *text)
{
    return span_equal(span, span_of(text));
}

static inline bool span_starts(struct span span, const char *prefix)
{
    return span_is(span_head(span, strlen(prefix)), prefix);
}

static inline bool span_ends(struct span span, const char *suffix)
{
    size_t size = strlen(suffix);
    return span.size >= size && span_is(span_skip(span, span.size - size), suffix);
}

/* Where `text` first stands in `span`, or NULL. */
static inline const char *span_find(struct span span, const char *text)
{
    return span.size ? (const char *)memmem(span.data, span.size, text, strlen(text)) : NULL;
}

/* Orders as SQLite's BINARY collation does. */
static inline int span_compare(struct span a, struct span b)
{
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Takes the bytes up to the next `separator` off `rest`, whose data is NULL after the last. */
static inline struct span span_split(struct span *rest, char separator)
{
    const char *end = rest->size ? (const char *)memchr(rest->data, separator, rest->size) : NULL;
    struct span part = end ? span_head(*rest, (size_t)(end - rest->data)) : *rest;
    *rest = end ? span_skip(*rest, part.size + 1) : (struct span){NULL, 0};
    return part;
}
