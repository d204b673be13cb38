#include "kdb/cli/symbol.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#define ANONYMOUS "(anonymous namespace)"
#define ELLIPSIS "\xe2\x80\xa6"

/* No profiler cuts a name shorter, so anything less is more likely a slip. */
#define CUT_MIN 16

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

/* A profiler's "..." stands for whatever it has left out. */
static void make_pattern(struct symbol *symbol)
{
    size_t size = 0;
    for (struct span rest = symbol->function; rest.size && size + 1 < sizeof symbol->pattern;
         size++) {
        bool is_gap = span_starts(rest, "...") || span_starts(rest, ELLIPSIS);
        symbol->pattern[size] = (char)(is_gap ? '*' : rest.data[0]);
        rest = span_skip(rest, is_gap ? 3 : 1);
    }
    symbol->pattern[strpbrk(symbol->pattern, "*?[") ? size : 0] = '\0';
}

struct symbol symbol_parse(struct span text)
{
    struct span whole = without_end(without_end(trim(text), "[clone .kd]"), "(.kd)");
    whole = without_end(trim(whole), ".kd");
    struct symbol symbol = {whole, .function = demangled_function(whole)};
    const char *start = symbol.function.data;
    while (start > whole.data && (isalnum((unsigned char)start[-1]) || strchr("_:", start[-1])))
        start--;
    symbol.scopes = (struct span){start, (size_t)(symbol.function.data - start)};
    make_pattern(&symbol);
    return symbol;
}

bool symbol_loosen(struct symbol *symbol)
{
    struct span function = symbol->function;
    return !symbol->pattern[0] && symbol->whole.size >= CUT_MIN && function.size &&
           function.data + function.size == symbol->whole.data + symbol->whole.size &&
           snprintf(symbol->pattern, sizeof symbol->pattern, "%.*s*",
                    (int)span_head(function, sizeof symbol->pattern - 2).size, function.data) > 0;
}

/* A mangled name has each scope after its length. */
static bool has_scopes(struct span scopes, const char *name)
{
    while (scopes.data) {
        struct span scope = span_split(&scopes, ':');
        char mangled[256];
        snprintf(mangled, sizeof mangled, "%zu%.*s", scope.size, SPAN_BRIEF(scope));
        if (scope.size && !strstr(name, mangled))
            return false;
    }
    return true;
}

bool symbol_matches(const struct symbol *symbol, const char *name)
{
    struct span bare = without_end(span_of(name), ".kd"), function = mangled_function(bare);
    if (span_equal(bare, symbol->whole) ||
        (symbol->function.size &&
         (span_equal(bare, symbol->function) || span_equal(function, symbol->function))))
        return true;
    if (!symbol->pattern[0] || !has_scopes(symbol->scopes, name))
        return false;
    char text[sizeof symbol->pattern];
    snprintf(text, sizeof text, "%.*s", (int)span_head(function, sizeof text - 1).size,
             function.size ? function.data : "");
    return fnmatch(symbol->pattern, name, 0) == 0 ||
           (function.size && fnmatch(symbol->pattern, text, 0) == 0);
}
