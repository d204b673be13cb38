#include "kdb/cli/output.h"

#include "base/text.h"

#include <signal.h>
#include <stdio.h>

static bool detect_colour(void)
{
    const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refused && *refused) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

bool output_has_colour(void)
{
    static int known = -1;
    if (known < 0)
        known = detect_colour();
    return known;
}

void output_add(struct buffer *line, enum colour colour, struct span text)
{
    static const int codes[] = {[COLOUR_BOLD] = 1,
                                [COLOUR_DIM] = 2,
                                [COLOUR_RED] = 31,
                                [COLOUR_GREEN] = 32,
                                [COLOUR_YELLOW] = 33};
    bool coloured = colour != COLOUR_NONE && output_has_colour();
    if (coloured)
        buffer_printf(line, "\033[%dm", codes[colour]);
    size_t room = 4 * text.size + 1;
    char *end = buffer_reserve(line, room);
    if (end) {
        text_printable(end, room, text);
        buffer_resize(line, line->size + strlen(end));
    }
    if (coloured)
        buffer_add_text(line, "\033[0m");
}

static bool fail_write(struct error *err)
{
    if (errno == EPIPE) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
        return refuse(err, EPIPE);
    }
    return fail_errno(err, "standard output");
}

void output_add_tabbed(struct buffer *line, enum colour colour, struct span text)
{
    while (text.data) {
        output_add(line, colour, span_split(&text, '\t'));
        buffer_add_text(line, text.data ? "\t" : "");
    }
}

bool output_write(struct span bytes, struct error *err)
{
    return !bytes.size || fwrite(bytes.data, 1, bytes.size, stdout) == bytes.size ||
           fail_write(err);
}

bool output_line(struct buffer *line, struct error *err)
{
    buffer_add_text(line, "\n");
    if (!buffer_ok(line, err) || !output_write(buffer_span(line), err))
        return false;
    buffer_resize(line, 0);
    return true;
}

bool output_flush(struct error *err)
{
    return fflush(stdout) == 0 || fail_write(err);
}
