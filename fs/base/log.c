#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>

#define LINE_MAX_BYTES 4096

static atomic_bool in_background;
static atomic_bool hidden[LOG_CLASSES];
static bool hides_info;

static void print_line(int priority, const char *text)
{
    char line[LINE_MAX_BYTES];
    text_printable(line, sizeof line, span_of(text));
    if (in_background)
        syslog(priority, "%s", line);
    else
        fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
                priority == LOG_WARNING ? "warning: " : "", line);
}

void log_line(enum log_class kind, bool is_warning, const char *format, ...)
{
    if (hidden[kind] || (hides_info && !is_warning))
        return;
    char text[LINE_MAX_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    print_line(is_warning ? LOG_WARNING : LOG_INFO, text);
}

void log_hide(enum log_class kind)
{
    hidden[kind] = true;
}

void log_show(enum log_class kind)
{
    hidden[kind] = false;
}

void log_hide_info(void)
{
    hides_info = true;
}

void log_error(const struct error *err)
{
    if (error_has_reason(err))
        print_line(LOG_ERR, error_message(err).text);
}

void log_to_syslog(void)
{
    openlog(program_invocation_short_name, LOG_PID, LOG_DAEMON);
    in_background = true;
}
