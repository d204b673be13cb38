#include "kdb/find/symbol.h"

#include <ctype.h>

#define ANONYMOUS "(anonymous namespace)"

static struct span without_end(struct span text, const char *end)
{
    return span_ends(text, end) ? span_head(text, text.size - strlen(end)) : text;
}

static struct span trim(struct span text)
{
    while (text.size && (isspace((unsigned char)text.data[0]) || text.data[0] == '"'))
        text = span_skip(text, 1);
    while (text.size && (isspace((unsigned char)text.data[text.size - 1]) || span_ends(text, "\"")))
        text.size--;
    return text;
}

/* The last word before the parameters that is outside angle brackets. */
static struct span demangled_function(struct span text)
{
    struct span word = span_head(text, 0);
    size_t depth = 0;
    bool in_word = false;
    for (size_t i = 0; i < text.size; i++) {
        char letter = text.data[i];
        if (span_starts(span_skip(text, i), ANONYMOUS))
            i += strlen(ANONYMOUS) - 1;
        else if (letter == '(' && depth == 0)
            break;
        depth += letter == '<';
        bool belongs = depth == 0 && !strchr(" :(", letter);
        depth -= letter == '>' && depth > 0;
        if (belongs && !in_word)
            word = (struct span){text.data + i, 0};
        word.size += belongs;
        in_word = belongs;
    }
    return word;
}

/* In "_ZN2ck6kernelIfEEvPT_", the last of the leading names that each follow their length. */
static struct span mangled_function(struct span name)
{
    struct span function = {NULL, 0};
    if (!span_starts(name, "_Z"))
        return function;
    bool nested = span_starts(name, "_ZN");
    struct span rest = span_skip(name, nested ? strlen("_ZN") : strlen("_Z"));
    do {
        size_t length = 0;
        rest = span_skip(rest, span_starts(rest, "L")); /* static */
        for (; rest.size && isdigit((unsigned char)rest.data[0]) && length < name.size;
             rest = span_skip(rest, 1))
            length = length * 10 + (size_t)(rest.data[0] - '0');
        if (length == 0 || length > rest.size)
            break;
        function = span_head(rest, length);
        rest = span_skip(rest, length);
    } while (nested);
    return function;
}

struct symbol symbol_parse(struct span text)
{
    struct span whole = without_end(without_end(trim(text), "[clone .kd]"), "(.kd)");
    whole = without_end(trim(whole), ".kd");
    return (struct symbol){whole, demangled_function(whole)};
}

bool symbol_matches(const struct symbol *symbol, struct span name)
{
    name = without_end(name, ".kd");
    return span_equal(name, symbol->whole) ||
           (symbol->function.size && (span_equal(name, symbol->function) ||
                                      span_equal(mangled_function(name), symbol->function)));
}
