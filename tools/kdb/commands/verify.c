/* kdb verify: every fault in every store of SOURCE. */
#include "kdb/cli/command.h"
#include "kdb/verify/records.h"
#include "kdb/verify/source.h"

static int verify_main(const struct call *call, struct error *err)
{
    AUTO(report_free) struct report report = {.as_json = call_option(call, "json") != NULL};
    AUTO_FREE char *kernels = NULL;
    if (!verify_records(call->operands[0], &report, &kernels, err) ||
        (kernels && !verify_source(kernels, &report, err)) || !report_print(&report, err))
        return EXIT_FAILURE;
    refuse(err, 0);
    if (report.salvageable)
        error_set(err, EIO, NULL, "to keep the intact rows: kdb merge STORE --salvage -o NEW.kdb");
    else if (report.bad_lines)
        error_set(err, EIO, NULL, "to keep the good records: kdb merge DIR -o DIR/");
    return report.faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Check every row of every store, and the databases themselves",
    .usage = "SOURCE [--json]",
    .details =
        "Finds the rows that would make MIOpen throw, code objects that are cut off, foreign\n"
        "or for another arch, unusable files, and database damage. Rows that others hide are\n"
        "checked too. The exit status is 1 if there is a fault.\n"
        "SOURCE may also name find and tuning files, of which each line is checked.\n",
    .example = "  kdb verify ~/.cache/miopen:/opt/rocm/share/miopen/db\n",
    .options = {{.name = "json", .help = "print JSON"}},
    .min_operands = 1,
    .max_operands = 1,
    .function = verify_main,
};
