/*
 * The one place that prints messages: a line on standard error, or in syslog once a program is in
 * the background. Control characters are escaped, so a store cannot write to the terminal.
 * Callable from any thread.
 */
#pragma once

#include "base/error.h"

enum log_class {
    LOG_CLASS_GENERAL,
    /* Which directory or file name MIOpen reads. Of no use where a program arranges that itself. */
    LOG_CLASS_LAYOUT,
    LOG_CLASSES
};

__attribute__((format(printf, 3, 4))) void log_line(enum log_class kind, bool is_warning,
                                                    const char *format, ...);

#define log_info(...) log_line(LOG_CLASS_GENERAL, false, __VA_ARGS__)
#define log_warning(...) log_line(LOG_CLASS_GENERAL, true, __VA_ARGS__)
#define log_layout_info(...) log_line(LOG_CLASS_LAYOUT, false, __VA_ARGS__)
#define log_layout_warning(...) log_line(LOG_CLASS_LAYOUT, true, __VA_ARGS__)

/* Prints no lines of this class until it is shown again. */
void log_hide(enum log_class kind);
void log_show(enum log_class kind);

/* Prints only warnings and errors from now on. Call it before any thread starts. */
void log_hide_info(void);

/* Prints the error's text, if it has any. */
void log_error(const struct error *err);

void log_to_syslog(void);
