/* kdb doctor: why MIOpen is compiling again. */
#include "kdb/cli/command.h"
#include "kdb/doctor/checks.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/log.h"
#include "kdb/doctor/report.h"
#include "miopen/places.h"

static int doctor(const struct call *call, struct error *err)
{
    AUTO(exam_free) struct exam exam = {0};
    const char *expect = call_option(call, "expect"), *library = call_option(call, "miopen");
    if (!model_ask(&(struct model_query){.library = library}, &exam.model, err))
        return EXIT_FAILURE;
    const char *home = exam_own_optional(&exam, places_home());
    exam.temporary = exam_own(&exam, strdup(exam.model.temporary));
    exam.home = home ? home : exam.temporary;
    if (!expect)
        expect_from_model(&exam);
    else if (!expect_parse(&exam, expect, err))
        return EXIT_WRONG_CALL;
    const char *log = call_option(call, "log"), *source = call->operands[0];
    AUTO(logged_keys_free) struct logged_keys keys = {0};
    exam.has_log = log != NULL;
    if ((log && !log_examine(&exam, log, &keys, err)) || !checks_run(&exam, source, err))
        return EXIT_FAILURE;
    if (log)
        log_examine_keys(&exam, log, &keys, exam.examines_machine ? NULL : source);
    enum report_style style = call_option(call, "json")      ? REPORT_JSON
                              : call_option(call, "verbose") ? REPORT_VERBOSE
                                                             : REPORT_BRIEF;
    if (!report_show(&exam, style, err))
        return EXIT_FAILURE;
    refuse(err, 0);
    return exam.findings ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Say why MIOpen is compiling again, and how to cure it",
    .usage = "[SOURCE] [--expect NAME] [--miopen LIB] [--json]",
    .details =
        "With no SOURCE it looks where MIOpen looks, so run it as the job's user and in the\n"
        "job's environment. SOURCE may also be a libMIOpen.so. It changes nothing, and\n"
        "exits 1 if it finds a problem.\n"
        "It also checks what MIOpen searches for: its find and tuning records, and variables.\n",
    .example = "  kdb doctor\n"
               "  kdb doctor --expect gfx90878.kdb\n"
               "  kdb doctor --log job.log\n",
    .options = {{"expect", "NAME", "the file that MIOpen wants, or its whole warning", 0},
                {"miopen", "LIB", "the libMIOpen.so that the job loads", 0},
                {"log", "FILE", "explain a job's log; - is standard input", 0},
                {"verbose", NULL, "also show the notes that ask for nothing", 0},
                {"json", NULL, "report as JSON", 0}},
    .max_operands = 1,
    .function = doctor,
};
