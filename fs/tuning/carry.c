#include "tuning/carry.h"

#include "base/text.h"
#include "tuning/read.h"

/* MIOpen 2.20, in ROCm 5.6, is the first to write a solver before its algorithm. */
#define NEW_FORM_SINCE 2020

/* As major * 1000 + minor, or 0. */
static uint64_t release_of(const char *suffix)
{
    struct span rest = span_of(suffix), backend = span_split(&rest, '.');
    uint64_t major, minor;
    return (span_is(backend, "HIP") || span_is(backend, "OpenCL")) &&
                   text_number(span_split(&rest, '_'), 10, 999, &major) &&
                   text_number(span_split(&rest, '_'), 10, 999, &minor) && rest.size
               ? major * 1000 + minor
               : 0;
}

bool tuning_is_suffix(const char *text)
{
    AUTO_FREE char *name = text_format("gfx942130.%s.ufdb.txt", text);
    return name && release_of(text) && tuning_name_is_users(name) && !strstr(text, "db.txt");
}

/* The old form names a kernel's configuration, which the new one has lost. */
static bool add_line(const struct tuning_record *line, bool in_new_form, struct buffer *text)
{
    size_t start = text->size;
    buffer_add(text, line->key);
    const char *before = "=";
    for (struct span rest = line->value; rest.size;) {
        struct span item_text = span_split((struct span[]){rest}, ';');
        const struct find_item item = line_take_item(&rest);
        bool is_new = item.id.data == item.solver.data;
        if (in_new_form ? span_is(item.id, RETIRED_ALGORITHM) : is_new)
            continue;
        buffer_add_text(text, before);
        before = ";";
        if (is_new == in_new_form)
            buffer_add(text, item_text);
        else
            buffer_printf(text, "%.*s:%.*s,%.*s", SPAN_BRIEF(item.solver),
                          SPAN_BRIEF(item.measures), SPAN_BRIEF(item.algorithm));
    }
    if (before[0] == '=')
        buffer_resize(text, start);
    else
        buffer_add_text(text, "\n");
    return before[0] != '=';
}

bool tuning_carry(const struct tuning_file *find, const char *suffix, struct tuning_set *into,
                  size_t *left_out, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < find->records.count; i++)
        *left_out += !add_line(find->records.items[i], release_of(suffix) >= NEW_FORM_SINCE, &text);
    if (!text.size)
        return buffer_ok(&text, err);
    AUTO_FREE char *name = allocated(text_format("%.*s.%s%.*s", SPAN_BRIEF(find->parts.gpu), suffix,
                                                 SPAN_BRIEF(find->parts.ending)),
                                     err);
    AUTO_TUNING_SET struct tuning_set set = {0};
    struct tuning_file *file = name ? tuning_set_add(&set, name, TUNING_FIND, false, err) : NULL;
    struct span lines = buffer_span(&text);
    return file && buffer_ok(&text, err) && vector_adopt(&set.texts, STEAL(text.data), err) &&
           tuning_parse(&set, file, name, lines, (struct tuning_listener){0}, err) &&
           tuning_set_merge(into, &set, err);
}
