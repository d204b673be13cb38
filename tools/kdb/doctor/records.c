#include "kdb/doctor/records.h"

#include "base/path.h"
#include "kdb/cli/problems.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/place.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "tuning/read.h"

struct census_of_lines {
    size_t bad, failing, bogus, first_line;
    const char *first_cause;
};

struct problem_counts {
    size_t problems, naive;
};

static void count_fault(void *context, const struct tuning_fault *fault)
{
    struct census_of_lines *lines = context;
    bool fails = fault->effect == LINE_FAILS || fault->effect == LINE_FOREIGN;
    if (!lines->bad++ || (fails && !lines->failing)) {
        lines->first_line = fault->number;
        lines->first_cause = fault->cause;
    }
    lines->failing += fails;
    lines->bogus += fault->effect == LINE_BOGUS;
}

/* kdb merge writes the good records back, and moves the others to NAME.set-aside. */
static const char *cure_lines(struct exam *exam, const char *path)
{
    return exam_text(exam, "%s %s/", maker_rewrite(exam, "", path).command,
                     quoted(exam, exam_parent(exam, path)));
}

static void report_lines(struct exam *exam, const struct tuning_file *file, const char *path,
                         const struct census_of_lines *lines)
{
    const char *effect = lines->failing ? "MIOpen fails on such a problem, with \"Bad algorithm\""
                         : lines->bogus
                             ? "MIOpen takes a time of 0 for the fastest"
                             : "MIOpen logs and skips them, and searches their problems again";
    const char *text = exam_text(exam, "has %zu bad %s%s, such as number %zu: %s. %s", lines->bad,
                                 file->parts.sqlite ? "row" : "line", plural(lines->bad),
                                 lines->first_line, lines->first_cause, effect);
    /* AMD's own files have some, and a database's bad rows are never asked for. */
    bool is_users = (file->parts.user || !file->parts.ending.data) && !file->parts.sqlite;
    report_remark(exam, is_users, "records-damaged", path, is_users ? cure_lines(exam, path) : NULL,
                  text);
}

static void examine_file(struct exam *exam, const char *path, struct problem_counts *counts)
{
    struct error err;
    struct census_of_lines lines = {0};
    AUTO_TUNING_SET struct tuning_set set = {0};
    if (!tuning_read(&set, path, (struct tuning_listener){count_fault, &lines}, &err)) {
        exam->out_of_memory |= err.code == ENOMEM;
        if (err.code == ESTALE || err.code == ENOENT)
            report_note(exam, "busy", path, NULL, "is being written; run kdb doctor again later");
        else if (err.code != EINVAL && err.cause != CAUSE_DAMAGED)
            report_finding(exam, "unreadable", path, NULL, "%s", err.reason);
        else
            report_finding(exam, "records-unusable", path, cure_set_aside(exam, path),
                           "%s, so MIOpen gets no record from it, and saves none there",
                           err.reason);
        return;
    }
    struct tuning_file *file = set.files.items[0];
    if (lines.bad)
        report_lines(exam, file, path, &lines);
    for (size_t i = 0; file->parts.kind == TUNING_FIND && i < file->records.count; i++) {
        counts->problems++;
        counts->naive += problem_is_naive(&(struct listed_problem){.line = file->records.items[i]});
    }
    report_note(exam, "records-file", path, NULL, "holds %zu %s record%s, and no kernels",
                tuning_count(&set), file->parts.kind == TUNING_FIND ? "find" : "tuning",
                plural(tuning_count(&set)));
}

static void report_counts(struct exam *exam, const char *path, struct problem_counts counts)
{
    report_note(exam, "records", path, NULL, "%zu problem%s searched, %zu ended on a naive solver",
                counts.problems, plural(counts.problems), counts.naive);
    if (counts.naive)
        report_note(exam, "naive", path,
                    exam_text(exam, "kdb tuning %s --naive --driver", quoted(exam, path)),
                    "a naive solver is a slow last resort. These commands tune those problems if "
                    "you run them with MIOPEN_FIND_ENFORCE=3");
}

void records_examine_file(struct exam *exam, const char *path)
{
    struct problem_counts counts = {0};
    examine_file(exam, path, &counts);
    report_counts(exam, path, counts);
}

/* MIOpen opens no other version's file. */
static bool is_this_librarys(const struct exam *exam, const char *path)
{
    struct tuning_name name;
    const char *suffix =
        exam->examines_machine && exam->model.library ? exam->model.tuning_suffix : NULL;
    tuning_name_parse(path_base(path), &name);
    return !suffix || !name.suffix.data || span_is(name.suffix, suffix);
}

void records_examine(struct exam *exam, const char *directory)
{
    struct problem_counts counts = {0};
    bool is_usable = place_examine(exam, ROLE_TUNING, directory), has_others = false;
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, tuning_name_is_users, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        if (!is_this_librarys(exam, path)) {
            has_others |= span_ends(span_of(path), ".ufdb.txt");
            continue;
        }
        is_usable = is_usable && place_examine_file(exam, ROLE_TUNING, directory, path);
        if (can_access(path, R_OK))
            examine_file(exam, path,
                         targets_have(exam, path_base(path)) ? &counts
                                                             : &(struct problem_counts){0});
    }
    report_counts(exam, directory, counts);
    if (has_others && !counts.problems)
        report_note(
            exam, "records-other-version", directory,
            exam_text(exam, "kdb merge %s --carry-to %s -o %s/", quoted(exam, directory),
                      exam->model.tuning_suffix, quoted(exam, directory)),
            "has only another MIOpen version's find records, so each shape is searched "
            "again. Carrying them over saves that, though a few may no longer be the fastest");
}

void records_explain(struct exam *exam)
{
    const char *mode = getenv("MIOPEN_FIND_MODE");
    bool is_fast = mode && (strcasecmp(mode, "FAST") == 0 || strcmp(mode, "2") == 0);
    report_note(exam, "find", is_fast ? "MIOPEN_FIND_MODE=FAST" : "Find", NULL, "%s",
                is_fast
                    ? "guesses a solver for each new shape: no wait, but perhaps a slower kernel, "
                      "and nothing is recorded"
                    : "benchmarks the solvers once for each new shape, which can take minutes. "
                      "MIOPEN_FIND_MODE=FAST guesses instead: no wait, but perhaps a slower "
                      "kernel. `kdb run` keeps and shares the results");
}
