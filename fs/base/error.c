#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Appends as much of `text` as fits, after `separator` unless either side is empty. */
static void join(char *out, size_t room, const char *separator, const char *text)
{
    if (out[0] && text[0])
        strncat(out, separator, room - 1 - strlen(out));
    size_t used = strlen(out), size = strnlen(text, room - 1 - used);
    memcpy(out + used, text, size);
    out[used + size] = '\0';
}

static void describe(struct error *err, int code)
{
    char scratch[128];
    join(err->reason, sizeof err->reason, ": ", strerror_r(code, scratch, sizeof scratch));
}

/* REMEDY is looked for in the format alone, since a value may hold any byte. */
__attribute__((format(printf, 4, 0))) static void
fill(struct error *err, int code, const char *path, const char *format, va_list values)
{
    char head[1024], whole[sizeof err->reason + sizeof err->remedy];
    snprintf(head, sizeof head, "%.*s", (int)strcspn(format, REMEDY), format);
    va_list again;
    va_copy(again, values);
    vsnprintf(whole, sizeof whole, format, again);
    va_end(again);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    size_t split = (size_t)vsnprintf(NULL, 0, head, values);
#pragma GCC diagnostic pop

    /* The values may be fields of `err` itself, so it changes only now. */
    struct error filled = {.code = code};
    join(filled.path, sizeof filled.path, "", path ? path : "");
    if (split < strlen(whole)) {
        whole[split] = '\0';
        join(filled.remedy, sizeof filled.remedy, "", whole + split + 1);
    }
    join(filled.reason, sizeof filled.reason, "", whole);
    *err = filled;
}

void error_set(struct error *err, int code, const char *path, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fill(err, code, path, format, values);
    va_end(values);
}

void error_set_errno(struct error *err, const char *path, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fill(err, errno, path, format, values);
    va_end(values);
    describe(err, err->code);
}

void error_at(struct error *err, const char *path)
{
    if (!error_has_reason(err))
        describe(err, err->code);
    if (err->path[0])
        error_prefix(err, "%s", path);
    else
        join(err->path, sizeof err->path, "", path);
}

void error_prefix(struct error *err, const char *format, ...)
{
    if (!error_has_reason(err))
        describe(err, err->code);
    char *first = err->path[0] ? err->context : err->reason;
    size_t room = err->path[0] ? sizeof err->context : sizeof err->reason;
    char both[sizeof err->reason];
    va_list values;
    va_start(values, format);
    /* Half of the room at most, so that a long name never pushes out the reason. */
    vsnprintf(both, sizeof both / 2, format, values);
    va_end(values);
    join(both, sizeof both, ": ", first);
    first[0] = '\0';
    join(first, room, "", both);
}

void error_remedy(struct error *err, const char *format, ...)
{
    char more[sizeof err->remedy];
    va_list values;
    va_start(values, format);
    vsnprintf(more, sizeof more, format, values);
    va_end(values);
    join(err->remedy, sizeof err->remedy, "; ", more);
}

struct message error_message(const struct error *err)
{
    struct message message = {""};
    join(message.text, sizeof message.text, "", err->context);
    join(message.text, sizeof message.text, ": ", err->path);
    join(message.text, sizeof message.text, ": ",
         error_has_reason(err) ? err->reason : strerror(err->code));
    join(message.text, sizeof message.text, "; ", err->remedy);
    return message;
}

static bool speaks_for_kdb;

void error_speak_for_kdb(void)
{
    speaks_for_kdb = true;
}

const char *error_wording(const char *for_mount, const char *for_kdb)
{
    return speaks_for_kdb ? for_kdb : for_mount;
}
