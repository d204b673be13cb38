#include "kdb/doctor/report.h"

#include "kdb/cli/json.h"
#include "kdb/cli/output.h"
#include "miopen/target.h"

struct remark {
    bool is_finding;
    const char *kind, *subject, *text, *cure;
};

/* Two GPUs, or two parts of SOURCE, can lead to the same file. */
void report_remark(struct exam *exam, bool is_finding, const char *kind, const char *subject,
                   const char *cure, const char *text)
{
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *old = exam->remarks.items[i];
        if (strcmp(old->subject, subject) == 0 && strcmp(old->text, text) == 0)
            return;
    }
    struct remark remark = {is_finding, kind, subject, text, cure};
    exam_add(exam, &exam->remarks, &remark, sizeof remark);
    exam->findings += is_finding;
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

static void add_line(struct buffer *out, const char *label, enum colour colour, const char *text)
{
    output_add(out, colour, span_of(label));
    output_add(out, COLOUR_NONE, span_of(text));
    buffer_add_text(out, "\n");
}

static void add_remarks(struct buffer *out, struct exam *exam, bool findings)
{
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *remark = exam->remarks.items[i];
        if (remark->is_finding != findings)
            continue;
        if (findings) {
            buffer_add_text(out, "\n");
            add_line(out, "problem: ", COLOUR_RED, remark->subject);
            add_line(out, "  cause: ", COLOUR_BOLD, remark->text);
        } else {
            add_line(out, "note: ", COLOUR_DIM,
                     exam_text(exam, "%s: %s", remark->subject, remark->text));
        }
        if (remark->cure)
            add_line(out, findings ? "   cure: " : " try: ", COLOUR_GREEN, remark->cure);
    }
}

bool report_show(struct exam *exam, bool as_json, struct error *err)
{
    AUTO_BUFFER struct buffer out = {0};
    add_remarks(&out, exam, false);
    add_remarks(&out, exam, true);
    if (exam->findings)
        buffer_printf(&out, "\n%zu problem%s. Run kdb doctor again after each cure.",
                      exam->findings, plural(exam->findings));
    else
        buffer_add_text(&out, "\nNo problem found.");
    if (exam->out_of_memory)
        return fail_memory(err);
    return as_json ? print_json(exam, err) : output_line(&out, err) && output_flush(err);
}
