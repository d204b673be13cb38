#include "kdb/code/code_diff.h"

#include "base/digest.h"
#include "base/text.h"
#include "kdb/cli/output.h"
#include "kdb/code/edit_script.h"
#include "kdb/code/source.h"

#include <ctype.h>

#define CONTEXT 3

struct text {
    struct buffer bytes;
    struct span *lines;
    uint64_t *digests;
    bool *changed;
    size_t count;
};

static void text_free(struct text *text)
{
    buffer_free(&text->bytes);
    free(text->lines);
    free(text->digests);
    free(text->changed);
    *text = (struct text){0};
}

/* Takes the text up to the number of the next of our labels off `rest`, and that number; or 0. */
static struct span next_label(struct span *rest, size_t *number)
{
    size_t size = 0;
    while (size < rest->size && !(size >= 2 && span_starts(span_skip(*rest, size - 2), ".L") &&
                                  isdigit((unsigned char)rest->data[size])))
        size++;
    struct span before = span_head(*rest, size);
    for (*number = 0; size < rest->size && isdigit((unsigned char)rest->data[size]); size++)
        *number = *number * 10 + (size_t)(rest->data[size] - '0');
    *rest = span_skip(*rest, size);
    return before;
}

static bool split(struct text *text, struct error *err)
{
    for (size_t i = 0; i < text->bytes.size; i++)
        text->count += text->bytes.data[i] == '\n';
    text->lines = calloc(text->count + 1, sizeof *text->lines);
    text->digests = calloc(text->count + 1, sizeof *text->digests);
    text->changed = calloc(text->count + 1, sizeof *text->changed);
    if (text->bytes.failed || !text->lines || !text->digests || !text->changed)
        return fail_memory(err);
    struct span rest = buffer_span(&text->bytes);
    for (size_t i = 0; i < text->count; i++)
        text->lines[i] = span_split(&rest, '\n');
    return true;
}

static bool compare(struct text texts[static 2], bool with_numbers, struct error *err)
{
    for (struct text *text = texts; text < texts + 2; text++) {
        for (size_t i = 0; i < text->count; i++) {
            text->digests[i] = 0;
            size_t number;
            for (struct span rest = text->lines[i]; rest.size;) {
                struct span part = next_label(&rest, &number);
                text->digests[i] = digest_of(part, text->digests[i] + (with_numbers ? number : 0));
            }
        }
    }
    return edit_script_find(
               (struct digested){texts[0].digests, texts[0].changed, texts[0].count},
               (struct digested){texts[1].digests, texts[1].changed, texts[1].count}) ||
           fail_memory(err);
}

/* Labels are numbered in order, so a new one would change every branch after it. */
static bool match_labels(struct text texts[static 2], struct error *err)
{
    const struct text *old = &texts[0], *new = &texts[1];
    AUTO_FREE size_t *numbers = allocated(calloc(new->count + 1, sizeof *numbers), err);
    if (!numbers || !compare(texts, false, err))
        return false;
    size_t highest = 0, was, is;
    for (size_t i = 0, j = 0; i < old->count; i++) {
        while (!old->changed[i] && new->changed[j])
            j++;
        struct span a = old->lines[i], b = old->changed[i] ? span_of("") : new->lines[j++];
        if (!span_is(next_label(&a, &was), ".L"))
            continue;
        highest = was > highest ? was : highest;
        if (span_is(next_label(&b, &is), ".L") && is <= new->count)
            numbers[is] = was;
    }
    struct text renamed = {0};
    for (struct span rest = buffer_span(&new->bytes); rest.size;) {
        buffer_add(&renamed.bytes, next_label(&rest, &is));
        if (is && is <= new->count && !numbers[is])
            numbers[is] = ++highest;
        if (is)
            buffer_printf(&renamed.bytes, "%zu", is <= new->count ? numbers[is] : is);
    }
    text_free(&texts[1]);
    texts[1] = renamed;
    return split(&texts[1], err);
}

/* A line of each text. */
struct place {
    size_t old, new;
};

/* How many lines from `at` both have. */
static size_t count_shared(const struct text texts[static 2], struct place at)
{
    size_t count = 0;
    while (at.old + count < texts[0].count && !texts[0].changed[at.old + count] &&
           !texts[1].changed[at.new + count])
        count++;
    return count;
}

static struct place advance(struct place at, size_t lines)
{
    return (struct place){at.old + lines, at.new + lines};
}

/* `at` is a change. Those that lie close together make one hunk. */
static struct place find_hunk_end(const struct text texts[static 2], struct place at)
{
    while (true) {
        while (texts[0].changed[at.old])
            at.old++;
        while (texts[1].changed[at.new])
            at.new ++;
        size_t shared = count_shared(texts, at);
        struct place next = advance(at, shared);
        if (shared > 2 * CONTEXT || (next.old == texts[0].count && next.new == texts[1].count))
            return advance(at, shared < CONTEXT ? shared : CONTEXT);
        at = next;
    }
}

static void add_hunk(const struct text texts[static 2], struct place at, struct place end,
                     struct span symbol, struct buffer *out)
{
    buffer_printf(out, "@@ -%zu,%zu +%zu,%zu @@%s%.*s\n", at.old + (end.old > at.old),
                  end.old - at.old, at.new + (end.new > at.new), end.new - at.new,
                  symbol.size ? " " : "", SPAN_BRIEF(symbol));
    while (at.old < end.old || at.new < end.new) {
        bool removed = texts[0].changed[at.old], added = !removed && texts[1].changed[at.new];
        buffer_add_text(out, removed ? "-" : added ? "+" : " ");
        buffer_add(out, added ? texts[1].lines[at.new] : texts[0].lines[at.old]);
        buffer_add_text(out, "\n");
        at = (struct place){at.old + !added, at.new + !removed};
    }
}

static void add_hunks(const struct text texts[static 2], struct buffer *out)
{
    struct span symbol = span_of("");
    size_t searched = 0;
    for (struct place at = {0, 0};;) {
        size_t shared = count_shared(texts, at);
        struct place change = advance(at, shared);
        if (change.old == texts[0].count && change.new == texts[1].count)
            return;
        for (; searched < change.old; searched++) {
            struct span line = texts[0].lines[searched];
            if (span_ends(line, ":") && !span_starts(line, ".L"))
                symbol = span_head(line, line.size - 1);
        }
        struct place start = advance(at, shared > CONTEXT ? shared - CONTEXT : 0);
        at = find_hunk_end(texts, change);
        add_hunk(texts, start, at, symbol, out);
    }
}

static bool read_side(struct diff_side side, struct text *text, struct error *err)
{
    AUTO_DISASSEMBLY struct disassembly code = {0};
    if (!disassembly_read(&code, side.object, side.arch, LLVM_READS, err)) {
        error_prefix(err, "%s", side.title);
        return false;
    }
    source_print_code(&code, &text->bytes);
    return split(text, err);
}

bool code_diff(struct diff_side old, struct diff_side new, struct buffer *out, struct error *err)
{
    struct text texts[2] = {0};
    AUTO_BUFFER struct buffer hunks = {0};
    bool compared = read_side(old, &texts[0], err) && read_side(new, &texts[1], err) &&
                    match_labels(texts, err) && compare(texts, true, err);
    if (compared)
        add_hunks(texts, &hunks);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        text_free(&texts[i]);
    if (hunks.size) {
        char titles[2][4096];
        text_printable(titles[0], sizeof titles[0], span_of(old.title));
        text_printable(titles[1], sizeof titles[1], span_of(new.title));
        buffer_printf(out, "--- %s\n+++ %s\n", titles[0], titles[1]);
        buffer_add(out, buffer_span(&hunks));
    }
    return compared && buffer_ok(&hunks, err) && buffer_ok(out, err);
}

bool code_diff_print(struct span diff, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    while (diff.size) {
        struct span text = span_split(&diff, '\n');
        enum colour colour = span_starts(text, "+")   ? COLOUR_GREEN
                             : span_starts(text, "-") ? COLOUR_RED
                                                      : COLOUR_NONE;
        output_add_tabbed(&line, span_starts(text, "@") ? COLOUR_DIM : colour, text);
        if (!output_line(&line, err))
            return false;
    }
    return true;
}
