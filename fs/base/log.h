/*
 * The one place that prints messages: a line on standard error, or in syslog once a program is in
 * the background. Control characters are escaped, so a store cannot write to the terminal.
 * Callable from any thread.
 */
#pragma once

#include "base/error.h"

__attribute__((format(printf, 1, 2))) void log_info(const char *format, ...);
__attribute__((format(printf, 1, 2))) void log_warning(const char *format, ...);

/* Prints the error's text, if it has any. */
void log_error(const struct error *err);

void log_to_syslog(void);

/* From now on, prints only the lines that `keep` accepts. Call it before any thread starts. */
void log_filter(bool (*keep)(const char *text));
