/*
 * The one error type. A function that can fail returns false or NULL and fills the caller's
 * `struct error`. Nothing here allocates, so running out of memory can be reported too.
 *
 * The text reads "file: kernel: cause; remedy". An error with no text is an ordinary answer, such
 * as ENOENT, and is not logged.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

/* Why a file is no usable store, for callers that react to the reason. */
enum cause {
    CAUSE_OTHER,
    CAUSE_UNREADABLE,
    CAUSE_EMPTY,
    CAUSE_POINTER, /* a Git LFS or DVC pointer */
    CAUSE_TUNING,  /* MIOpen's tuning database */
    CAUSE_COMPRESSED,
    CAUSE_NOT_SQLITE,
    CAUSE_TRUNCATED,
    CAUSE_NO_TABLE,
    CAUSE_NEWER_FORMAT,
    CAUSE_DAMAGED,
};

struct error {
    int code; /* an errno value */
    enum cause cause;
    char text[2048];
};

__attribute__((format(printf, 3, 4))) void error_set(struct error *err, int code,
                                                     const char *format, ...);

/* Appends ": " and the description of errno, which also becomes the code. */
__attribute__((format(printf, 2, 3))) void error_set_errno(struct error *err, const char *format,
                                                           ...);

/* Puts context, such as a file's name, and ": " before the text. */
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *err, const char *format, ...);

/* Puts "; " and what the user can do after the text. */
__attribute__((format(printf, 2, 3))) void error_remedy(struct error *err, const char *format, ...);

/* Macros, so that compilers and analysers see the result. */
#define fail(err, ...) (error_set(err, __VA_ARGS__), false)
#define fail_null(err, ...) (error_set(err, __VA_ARGS__), NULL)
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), false)
#define fail_because(err, why, ...) (error_set(err, __VA_ARGS__), (err)->cause = (why), false)

/* An ordinary refusal, with no text. */
static inline bool refuse(struct error *err, int code)
{
    err->code = code;
    err->cause = CAUSE_OTHER;
    err->text[0] = '\0';
    return false;
}

static inline bool fail_memory(struct error *err)
{
    return fail(err, ENOMEM, "out of memory");
}

/* Passes on the result of an allocation, and fills `err` if it is NULL. */
static inline void *allocated(void *pointer, struct error *err)
{
    if (!pointer)
        fail_memory(err);
    return pointer;
}
