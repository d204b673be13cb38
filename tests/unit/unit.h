/* cmocka, with the headers that it needs first. Include it after the product's headers. */
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* Both have a macro of this name; a test means cmocka's. */
#undef fail

#include <cmocka.h>

/* The error's message, until the next call. */
static inline const char *words_of(const struct error *err)
{
    static struct message message;
    message = error_message(err);
    return message.text;
}
