#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *text)
{
    size_t used = strlen(err->text);
    size_t size = strnlen(text, sizeof err->text - 1 - used);
    memcpy(err->text + used, text, size);
    err->text[used + size] = '\0';
}

void error_set(struct error *err, int code, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(err->text, sizeof err->text, format, values);
    va_end(values);
    err->code = code;
    err->cause = CAUSE_OTHER;
}

void error_set_errno(struct error *err, const char *format, ...)
{
    err->code = errno;
    err->cause = CAUSE_OTHER;
    va_list values;
    va_start(values, format);
    vsnprintf(err->text, sizeof err->text, format, values);
    va_end(values);
    char scratch[128];
    append(err, ": ");
    append(err, strerror_r(err->code, scratch, sizeof scratch));
}

void error_prefix(struct error *err, const char *format, ...)
{
    char rest[sizeof err->text];
    snprintf(rest, sizeof rest, "%s", err->text[0] ? err->text : strerror(err->code));
    va_list values;
    va_start(values, format);
    /* Half of the room at most, so that a long name never pushes out the cause. */
    vsnprintf(err->text, sizeof err->text / 2, format, values);
    va_end(values);
    append(err, ": ");
    append(err, rest);
}

void error_remedy(struct error *err, const char *format, ...)
{
    append(err, "; ");
    size_t used = strlen(err->text);
    va_list values;
    va_start(values, format);
    vsnprintf(err->text + used, sizeof err->text - used, format, values);
    va_end(values);
}
