/* kdb find: from a symbol, some args or a MIOpen log to the files. */
#include "kdb/cli/command.h"
#include "kdb/find/search.h"

static int find_main(const struct call *call, struct error *err)
{
    struct conditions conditions = {call_option(call, "symbol"), call_option(call, "args"),
                                    call_option(call, "log")};
    if (!conditions.symbol && !conditions.args && !conditions.log) {
        error_set(err, EINVAL, NULL, "say what to look for, with --symbol, --args or --log");
        return EXIT_WRONG_CALL;
    }
    bool as_json = call_option(call, "json") != NULL;
    return search_kernels(call->operands[0], conditions, as_json, err) ? EXIT_SUCCESS
                                                                       : EXIT_FAILURE;
}

const struct command find_command = {
    .name = "find",
    .summary = "Find kernels by a profiler's symbol, by compiler options, or from a MIOpen log",
    .usage = "SOURCE [--symbol NAME] [--args TEXT] [--log FILE] [--json]",
    .details =
        "Prints the path of each kernel that meets all of the conditions. Where several were\n"
        "built from one source file, the options that they do not share follow the path.\n"
        "The exit status is 1 if there is none.\n"
        "NAME may be a glob, a demangled name, or one that a profiler has cut off.\n",
    .example = "  kdb find auto --symbol naive_conv_packed_fwd_nchw_float_double_float.kd\n"
               "  MIOPEN_LOG_LEVEL=6 ./job 2>&1 | kdb find auto --log -\n",
    .options =
        {
            {.name = "symbol", .value = "NAME", .help = "an entry point, as a profiler prints it"},
            {.name = "args", .value = "TEXT", .help = "a part of the compiler options"},
            {.name = "log", .value = "FILE", .help = "a log of level 6; - is standard input"},
            {.name = "json", .help = "print JSON, with each key"},
        },
    .min_operands = 1,
    .max_operands = 1,
    .function = find_main,
};
