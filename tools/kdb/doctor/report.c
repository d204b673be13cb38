/* Collects the doctor's findings and notes, and prints them for people or as JSON. */
#include "kdb/doctor/doctor.h"

#include "base/text.h"
#include "kdb/cli/json.h"
#include "kdb/cli/output.h"

struct remark {
    bool is_finding;
    const char *kind, *subject, *text, *cure;
};

void exam_free(struct exam *exam)
{
    vector_free_items(&exam->targets);
    vector_free_items(&exam->remarks);
    vector_free_items(&exam->strings);
}

const char *keep(struct exam *exam, char *text)
{
    struct error ignored;
    if (vector_adopt(&exam->strings, text, &ignored))
        return text;
    exam->starved = true;
    return "";
}

const char *keep_optional(struct exam *exam, char *text)
{
    return text ? keep(exam, text) : NULL;
}

/* Two GPUs, or two parts of SOURCE, can lead to the same file. */
static void add(struct exam *exam, struct remark remark)
{
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *old = exam->remarks.items[i];
        if (strcmp(old->subject, remark.subject) == 0 && strcmp(old->text, remark.text) == 0)
            return;
    }
    struct error ignored;
    struct remark *copy = malloc(sizeof *copy);
    if (copy)
        *copy = remark;
    exam->starved |= !vector_adopt(&exam->remarks, copy, &ignored);
}

void report_finding(struct exam *exam, const char *kind, const char *subject, const char *cause,
                    const char *cure)
{
    add(exam, (struct remark){true, kind, subject, cause, cure});
}

void report_note(struct exam *exam, const char *kind, const char *subject, const char *text,
                 const char *cure)
{
    add(exam, (struct remark){false, kind, subject, text, cure});
}

size_t report_count(const struct exam *exam)
{
    size_t count = 0;
    for (size_t i = 0; i < exam->remarks.count; i++)
        count += ((const struct remark *)exam->remarks.items[i])->is_finding;
    return count;
}

static json_t *remarks_json(const struct exam *exam, bool findings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *remark = exam->remarks.items[i];
        if (remark->is_finding != findings)
            continue;
        json_t *item = json_object();
        json_put_string(&item, "kind", remark->kind);
        json_put_string(&item, "subject", remark->subject);
        json_put_string(&item, findings ? "cause" : "text", remark->text);
        json_put_string(&item, "cure", remark->cure);
        json_push(&array, item);
    }
    return array;
}

static bool print_json(const struct exam *exam, struct error *err)
{
    json_t *targets = json_array();
    for (size_t i = 0; i < exam->targets.count; i++) {
        const struct target *target = exam->targets.items[i];
        json_t *item = json_object();
        json_put_string(&item, "arch", target->arch);
        json_put(&item, "cu", target->cu ? json_integer(target->cu) : json_null());
        json_push(&targets, item);
    }
    json_t *top = json_object();
    json_put(&top, "expected", targets);
    json_put(&top, "findings", remarks_json(exam, true));
    json_put(&top, "notes", remarks_json(exam, false));
    return json_print(top, err);
}

static bool print_line(const char *label, enum colour colour, const char *text, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, colour, span_of(label));
    output_add(&line, COLOUR_NONE, span_of(text));
    return output_line(&line, err);
}

static bool print_remark(const struct remark *remark, struct error *err)
{
    bool printed;
    if (remark->is_finding) {
        printed = output_write(span_of("\n"), err) &&
                  print_line("problem: ", COLOUR_RED, remark->subject, err) &&
                  print_line("  cause: ", COLOUR_BOLD, remark->text, err);
    } else {
        AUTO_FREE char *text = allocated(text_format("%s: %s", remark->subject, remark->text), err);
        printed = text && print_line("note: ", COLOUR_DIM, text, err);
    }
    return printed &&
           (!remark->cure || print_line(remark->is_finding ? "   cure: " : " try: ", COLOUR_GREEN,
                                        remark->cure, err));
}

static bool print_remarks(const struct exam *exam, bool findings, struct error *err)
{
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *remark = exam->remarks.items[i];
        if (remark->is_finding == findings && !print_remark(remark, err))
            return false;
    }
    return true;
}

bool report_print(const struct exam *exam, bool as_json, struct error *err)
{
    if (exam->starved)
        return fail_memory(err);
    if (as_json)
        return print_json(exam, err);
    size_t count = report_count(exam);
    AUTO_BUFFER struct buffer last = {0};
    if (count)
        buffer_printf(&last, "\n%zu problem%s. Run kdb doctor again after each cure.", count,
                      plural(count));
    else
        buffer_add_text(&last, "\nNo problem found.");
    return print_remarks(exam, false, err) && print_remarks(exam, true, err) &&
           output_line(&last, err) && output_flush(err);
}
