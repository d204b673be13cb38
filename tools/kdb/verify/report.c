#include "kdb/verify/report.h"

#include "base/text.h"
#include "kdb/cli/output.h"

#include <inttypes.h>

static const struct {
    const char *name, *outcome;
    enum colour colour;
} effects[] = {
    [EFFECT_THROWS] = {"throws", "MIOpen would throw", COLOUR_RED},
    [EFFECT_LOADS] = {"loads", "it would be loaded as it is", COLOUR_YELLOW},
    [EFFECT_MISSES] = {"misses", "it would be compiled again", COLOUR_YELLOW},
    [EFFECT_UNREADABLE] = {"unreadable", "unreadable row", COLOUR_RED},
    [EFFECT_UNUSABLE] = {"unusable", "unusable file", COLOUR_RED},
    [EFFECT_DAMAGED] = {"damaged", "database damage", COLOUR_RED},
    [EFFECT_IGNORED] = {"ignored", "MIOpen would pass over it", COLOUR_YELLOW},
    [EFFECT_MISLEADS] = {"misleads", "MIOpen would go by a bogus time", COLOUR_RED},
};

void report_free(struct report *report)
{
    json_decref(report->array);
    buffer_free(&report->text);
}

static json_t *to_json(const struct finding *finding)
{
    json_t *object = json_object();
    json_put_string(&object, "store", finding->store);
    json_put_string(&object, "path", finding->path);
    json_put(&object, "row", finding->path ? json_integer(finding->id) : json_null());
    if (finding->line) {
        json_put_number(&object, "line", finding->line);
        json_put_text(&object, "key", finding->key);
    }
    json_put_string(&object, "effect", effects[finding->effect].name);
    json_put_string(&object, "cause", finding->cause);
    return object;
}

static void add_line(struct buffer *text, const struct finding *finding)
{
    output_add(text, COLOUR_BOLD, span_of(finding->store));
    buffer_add_text(text, ": ");
    if (finding->path) {
        output_add(text, COLOUR_NONE, span_of(finding->path));
        buffer_printf(text, " (row %" PRId64 "): ", finding->id);
    }
    if (finding->line)
        buffer_printf(text, "line %zu: ", finding->line);
    output_add(text, effects[finding->effect].colour, span_of(effects[finding->effect].outcome));
    buffer_add_text(text, ": ");
    output_add(text, COLOUR_NONE, span_of(finding->cause));
    buffer_add_text(text, "\n");
}

void report_add(struct report *report, struct finding finding)
{
    if (report->faults++ == 0)
        report->array = json_array();
    report->bad_lines += finding.line > 0;
    report->salvageable |=
        !finding.line && (finding.effect == EFFECT_DAMAGED || finding.effect == EFFECT_THROWS);
    if (report->as_json)
        json_push(&report->array, to_json(&finding));
    else
        add_line(&report->text, &finding);
}

bool report_print(struct report *report, struct error *err)
{
    if (!report->as_json) {
        buffer_printf(&report->text, "%zu fault%s in", report->faults, plural(report->faults));
        if (report->stores)
            buffer_printf(&report->text, " %zu row%s of %zu store%s%s", report->rows,
                          plural(report->rows), report->stores, plural(report->stores),
                          report->record_files ? " and" : "");
        if (report->record_files)
            buffer_printf(&report->text, " %zu record%s of %zu find or tuning file%s",
                          report->records, plural(report->records), report->record_files,
                          plural(report->record_files));
        return output_line(&report->text, err) && output_flush(err);
    }
    json_t *top = json_object();
    json_put_number(&top, "stores", report->stores);
    json_put_number(&top, "rows", report->rows);
    if (report->record_files) {
        json_put_number(&top, "tuning_files", report->record_files);
        json_put_number(&top, "records", report->records);
    }
    json_put(&top, "findings", report->faults ? STEAL(report->array) : json_array());
    return json_print(top, err);
}
