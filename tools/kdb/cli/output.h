/*
 * Standard output. A reader that has left, such as `head`, ends the program quietly by SIGPIPE,
 * even if that signal was ignored; any other failure to write is an error. For one thread.
 */
#pragma once

#include "base/buffer.h"

enum colour {
    COLOUR_NONE,
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW
};

/* Whether standard output is a terminal that has colours, and NO_COLOR is unset or empty. */
bool output_has_colour(void);

/* Appends `text` with what a terminal would act on as \xNN, in `colour` if there is colour. */
void output_add(struct buffer *line, enum colour colour, struct span text);

/* The same, but tabs pass as they are. */
void output_add_tabbed(struct buffer *line, enum colour colour, struct span text);

/* Writes the bytes as they are. */
bool output_write(struct span bytes, struct error *err);

/* Writes `line` and a newline, and empties it. */
bool output_line(struct buffer *line, struct error *err);

/* Call it last. */
bool output_flush(struct error *err);
