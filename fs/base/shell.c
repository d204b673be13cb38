#include "base/shell.h"

#include "base/text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:"

void shell_quote(struct buffer *out, const char *text)
{
    if (text[0] && !text[strspn(text, PLAIN)]) {
        buffer_add_text(out, text);
        return;
    }
    size_t room = 4 * strlen(text) + 1;
    AUTO_FREE char *shown = malloc(room);
    if (shown)
        text_printable(shown, room, span_of(text));
    /* A terminal would show such text as something else, so it could not be pasted as it is. */
    bool escapes = !shown || strcmp(shown, text) != 0;
    buffer_add_text(out, escapes ? "$'" : "'");
    for (const char *at = text; *at; at++) {
        if (escapes && *at != ' ' && !strchr(PLAIN, *at))
            buffer_printf(out, "\\%03o", (unsigned char)*at);
        else if (*at == '\'')
            buffer_add_text(out, "'\\''");
        else
            buffer_add(out, (struct span){at, 1});
    }
    buffer_add_text(out, "'");
}
