/*
 * The one error type. A function that can fail returns false or NULL and fills the caller's
 * `struct error`. Nothing here allocates, so running out of memory can be reported too.
 *
 * Code decides by `code`, `cause` and `path`. The words are for people, who get them as
 * "context: path: reason; remedy". An error with no reason is an ordinary answer, such as ENOENT,
 * and is not logged.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* What went wrong, where callers react to more than the errno value. */
enum cause {
    CAUSE_OTHER,
    CAUSE_UNREADABLE, /* rights, the disk or an unknown failure: its bytes may be fine */
    CAUSE_EMPTY,      /* no bytes or no tables, like a database that is still being made */
    CAUSE_LFS_POINTER,
    CAUSE_DVC_POINTER,
    CAUSE_TUNING,     /* MIOpen's find or tuning records */
    CAUSE_COMPRESSED, /* `detail` is as from stream_compression */
    CAUSE_ARCHIVE,    /* `detail` is as from archive_kind */
    CAUSE_NOT_SQLITE,
    CAUSE_TRUNCATED,
    CAUSE_NO_TABLE,
    CAUSE_NEWER_FORMAT,
    CAUSE_DAMAGED,
    CAUSE_OUTPUT,  /* a new file could not be written */
    CAUSE_NO_FUSE, /* this machine, or this user, cannot mount */
};

struct error {
    int code; /* an errno value */
    enum cause cause;
    const char *detail; /* a constant, for the causes that say so */
    char context[512];  /* what was being done with the file, such as a kernel's path */
    char path[1024];    /* the file at fault, or empty */
    char reason[2048];
    char remedy[1024]; /* what the user can do, or empty */
};

/* In a format, ends the reason and starts the remedy. */
#define REMEDY "\x1f"

/* `path` may be NULL. The second takes errno as the code, and adds its description. */
__attribute__((format(printf, 4, 5))) void error_set(struct error *err, int code, const char *path,
                                                     const char *format, ...);
__attribute__((format(printf, 3, 4))) void error_set_errno(struct error *err, const char *path,
                                                           const char *format, ...);

/* Names the file at fault. If the error has one already, `path` becomes context. */
void error_at(struct error *err, const char *path);

/* Puts more context before all the rest. */
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *err, const char *format, ...);

/* Adds to the remedy. */
__attribute__((format(printf, 2, 3))) void error_remedy(struct error *err, const char *format, ...);

/* Remedies name the mount's options until this is called, before any thread starts. */
void error_speak_for_kdb(void);

/* One of the two wordings. */
const char *error_wording(const char *for_mount, const char *for_kdb);

struct message {
    char text[4096];
};

/* All of it as one line. Without a reason, it describes the code. */
struct message error_message(const struct error *err);

/* Macros, so that compilers and analysers see the result. */
#define fail_at(err, code, path, ...) (error_set(err, code, path, __VA_ARGS__), false)
#define fail(err, code, ...) fail_at(err, code, NULL, __VA_ARGS__)
#define fail_null_at(err, code, path, ...) (error_set(err, code, path, __VA_ARGS__), NULL)
#define fail_null(err, code, ...) fail_null_at(err, code, NULL, __VA_ARGS__)
#define fail_errno_at(err, path, ...) (error_set_errno(err, path, __VA_ARGS__), false)
#define fail_errno(err, ...) fail_errno_at(err, NULL, __VA_ARGS__)
#define fail_on_path(err, path) fail_at(err, errno, path, "%s", strerror(errno))
#define fail_because(err, why, code, ...)                                                          \
    (error_set(err, code, NULL, __VA_ARGS__), (err)->cause = (why), false)

/* An ordinary refusal, with no words. */
static inline bool refuse(struct error *err, int code)
{
    err->code = code;
    err->cause = CAUSE_OTHER;
    err->context[0] = err->path[0] = err->reason[0] = err->remedy[0] = '\0';
    return false;
}

static inline bool error_has_reason(const struct error *err)
{
    return err->reason[0] != '\0';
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
