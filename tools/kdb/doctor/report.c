#include "kdb/doctor/report.h"

#include "kdb/cli/json.h"
#include "kdb/cli/output.h"
#include "miopen/target.h"

struct remark {
    bool is_finding;
    const char *kind, *subject, *text, *cure;
    bool is_shown; /* in the summary */
};

/* Two GPUs, or two parts of SOURCE, can lead to the same file. */
void report_remark(struct exam *exam, bool is_finding, const char *kind, const char *subject,
                   const char *cure, const char *text)
{
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *old = exam->remarks.items[i];
        if ((old->is_finding || !is_finding) && strcmp(old->subject, subject) == 0 &&
            strcmp(old->text, text) == 0)
            return;
    }
    struct remark remark = {is_finding, kind, subject, text, cure, false};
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

/* The lines on what was found, in order. */
static const struct {
    const char *label, *kinds;
} headings[] = {
    {"MIOpen", " library file-cache embedded-served no-cache-served library-unread no-miopen "},
    {"GPU", " gpu expected "},
    {"store", " system-store store-not-needed no-store other-gpus pack-directory "},
    {"cache", " user-database run-database "},
    {"records", " records "},
    {"log", " log-keys "},
};

/* Notes that have no cure, and yet answer the user's question. So do all of a log's. */
#define ADVICE                                                                                     \
    " find not-kernels other-library wal-missing rank-caches-unknown busy other-name passed-over " \
    "run-database-unusable "

/* From worst to least. Any other problem ends the job, and comes before these. */
static const char *const milder_problems[] = {
    /* Every run is slow. */
    " embedded embedded-hidden no-cache no-cache-hidden cache-disabled search-forced system-hidden "
    "override-draft override-misplaced ",
    /* Some run will be, or will fail. */
    " cache-network tuning-network cache-shared tuning-shared variable-misspelt rank-caches "
    "records-unusable ",
    /* The first run is. */
    " no-store other-cu other-name only-compressed elsewhere no-fallback stale-store target-id "
    "windows-store other-arch no-kernels old-schema too-small broken-link pointer pack-unusable "
    "records-disabled no-miopen ",
};

#define MISSES_SHOWN 5

static bool is_among(const struct remark *remark, const char *kinds)
{
    const char *at = kinds;
    size_t size = strlen(remark->kind);
    while ((at = strstr(at, remark->kind)) && (at[-1] != ' ' || at[size] != ' '))
        at++;
    return at != NULL;
}

static bool is_from_log(const struct remark *remark)
{
    return span_starts(span_of(remark->kind), "log-");
}

/* A log's symptoms come after their causes, which have the cures. */
static size_t rank_of(const struct remark *remark)
{
    for (size_t i = 0; i < COUNT_OF(milder_problems); i++)
        if (is_among(remark, milder_problems[i]))
            return i + 1;
    return is_from_log(remark) ? COUNT_OF(milder_problems) + 1 : 0;
}

static bool has_note(const struct exam *exam, const char *kinds)
{
    for (size_t i = 0; i < exam->remarks.count; i++)
        if (is_among(exam->remarks.items[i], kinds))
            return true;
    return false;
}

static void add_summary(struct buffer *out, struct exam *exam)
{
    for (size_t line = 0; line < COUNT_OF(headings); line++) {
        const char *kinds = headings[line].kinds;
        if (strcmp(headings[line].label, "cache") == 0 && !has_note(exam, " user-database "))
            kinds = " user-cache run-database ";
        for (size_t i = 0; i < exam->remarks.count; i++) {
            struct remark *remark = exam->remarks.items[i];
            if (remark->is_finding || !is_among(remark, kinds))
                continue;
            add_line(out, exam_text(exam, "%-9s", headings[line].label), COLOUR_BOLD,
                     exam_text(exam, "%s: %s", remark->subject, remark->text));
            if (remark->cure)
                add_line(out, "    try: ", COLOUR_GREEN, remark->cure);
            remark->is_shown = true;
        }
    }
}

static void add_notes(struct buffer *out, struct exam *exam, bool verbose)
{
    size_t misses = 0, shown = 0;
    for (size_t i = 0; i < exam->remarks.count; i++) {
        const struct remark *remark = exam->remarks.items[i];
        if (remark->is_finding || remark->is_shown)
            continue;
        bool wanted = remark->cure || is_among(remark, ADVICE) || is_from_log(remark);
        if (!verbose && (!wanted || (is_among(remark, " log-miss ") && ++misses > MISSES_SHOWN)))
            continue;
        buffer_add_text(out, shown++ || !out->size ? "" : "\n");
        add_line(out, "note: ", COLOUR_DIM,
                 exam_text(exam, "%s: %s", remark->subject, remark->text));
        if (remark->cure)
            add_line(out, " try: ", COLOUR_GREEN, remark->cure);
    }
    if (misses > MISSES_SHOWN)
        buffer_printf(out, "--verbose shows %zu more kernels that were compiled.\n",
                      misses - MISSES_SHOWN);
}

static void add_problems(struct buffer *out, const struct exam *exam)
{
    for (size_t rank = 0; rank <= COUNT_OF(milder_problems) + 1; rank++) {
        for (size_t i = 0; i < exam->remarks.count; i++) {
            const struct remark *remark = exam->remarks.items[i];
            if (!remark->is_finding || rank_of(remark) != rank)
                continue;
            buffer_add_text(out, out->size ? "\n" : "");
            add_line(out, "problem: ", COLOUR_RED, remark->subject);
            add_line(out, "  cause: ", COLOUR_BOLD, remark->text);
            if (remark->cure)
                add_line(out, "   cure: ", COLOUR_GREEN, remark->cure);
        }
    }
}

bool report_show(struct exam *exam, enum report_style style, struct error *err)
{
    AUTO_BUFFER struct buffer out = {0};
    add_summary(&out, exam);
    add_notes(&out, exam, style == REPORT_VERBOSE);
    add_problems(&out, exam);
    buffer_add_text(&out, out.size ? "\n" : "");
    if (exam->findings)
        buffer_printf(&out, "%zu problem%s. Run kdb doctor again after each cure.", exam->findings,
                      plural(exam->findings));
    else
        buffer_add_text(&out, "No problem found.");
    if (exam->out_of_memory)
        return fail_memory(err);
    return style == REPORT_JSON ? print_json(exam, err)
                                : output_line(&out, err) && output_flush(err);
}
