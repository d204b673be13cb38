/* kdb run: a command, with MIOpen's kernels served to it and kept for the next time. */
#include "kdb/command.h"

#include <stdint.h>
#include <stdlib.h>

static int run(const struct call *call, struct error *err)
{
    error_set(err, ENOSYS, "%s: 'kdb run' cannot start commands yet", call->operands[0]);
    return EXIT_FAILURE;
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a command, and keep the kernels that its MIOpen compiles",
    .usage = "[OPTIONS] -- COMMAND...",
    .example = "  kdb run -- python train.py\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .takes_command = true,
    .function = run,
};
