#include "kdb/code/yaml.h"

#include "object/message.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define DEPTH_MAX 8

/* LLVM takes these for numbers and booleans, even in quotes. */
static bool needs_tag(struct span text)
{
    static const char *const words[] = {"y",     "n",    "yes", "no",       "on",  "off",  "true",
                                        "false", "null", "inf", "infinity", "nan", ".inf", ".nan"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text.size == strlen(words[i]) && strncasecmp(text.data, words[i], text.size) == 0)
            return true;
    struct span start = span_skip(text, span_starts(text, "."));
    return !start.size || !(isalpha((unsigned char)start.data[0]) || start.data[0] == '_');
}

static bool is_plain(char letter)
{
    return isalnum((unsigned char)letter) || (letter && strchr("_.", letter));
}

/* The assembler reads the lines first, so nothing that starts its comments may stand in them. */
static void print_text(struct span text, struct buffer *out)
{
    bool plain = text.size > 0 && !span_starts(text, ".end_");
    for (size_t i = 0; i < text.size; i++)
        plain &= is_plain(text.data[i]);
    buffer_printf(out, "%s%s", needs_tag(text) ? "!str " : "", plain ? "" : "\"");
    for (size_t i = 0; i < text.size; i++) {
        char letter = text.data[i];
        bool is_safe = is_plain(letter) || (letter && strchr(" *+-:,<>()[]&$@", letter));
        buffer_printf(out, is_safe ? "%c" : "\\x%02x", (unsigned char)letter);
    }
    buffer_add_text(out, plain ? "" : "\"");
}

/* The line so far is "key:" or "-", or for the whole document empty. */
static void print_value(struct message_reader *reader, int depth, bool after_key,
                        struct buffer *out)
{
    struct token token = message_next(reader);
    reader->cursor.overrun |= token.kind == TOKEN_OTHER || depth > DEPTH_MAX;
    bool is_map = token.kind == TOKEN_MAP;
    buffer_add_text(out, !depth ? "" : token.members && after_key ? "\n" : " ");
    if (token.kind == TOKEN_TEXT)
        print_text(token.text, out);
    else if (token.kind == TOKEN_NUMBER)
        buffer_printf(out, "%" PRIu64, token.number);
    else if (token.kind == TOKEN_BOOLEAN)
        buffer_add_text(out, token.number ? "true" : "false");
    else if (!token.members)
        buffer_add_text(out, is_map ? "{}" : "[]");
    buffer_add_text(out, token.members ? "" : "\n");
    for (bool indent = after_key; message_has_more(reader, &token); indent = true) {
        buffer_printf(out, "%*s", indent ? 2 * depth : 0, "");
        if (is_map)
            print_text(message_enter(reader, TOKEN_TEXT).text, out);
        buffer_add_text(out, is_map ? ":" : "-");
        print_value(reader, depth + 1, is_map, out);
    }
}

bool yaml_print(struct span document, struct buffer *out)
{
    struct message_reader reader = message_open(document);
    buffer_add_text(out, "---\n");
    print_value(&reader, 0, false, out);
    buffer_add_text(out, "...\n");
    return !reader.cursor.overrun;
}
