/* kdb run: a command, with MIOpen's kernels served to it and kept for the next time. */
#include "kdb/run/job.h"

#include <stdint.h>

const struct command run_command = {
    .name = "run",
    .summary = "Run a command, and keep the kernels that its MIOpen compiles",
    .usage = "[OPTIONS] -- COMMAND...",
    .details =
        "Finds the libMIOpen.so that COMMAND will load, embedded builds included, and serves\n"
        "it the stores and the kernels of earlier runs. The exit status is COMMAND's.\n"
        "MIOpen's find and tuning results, and rocFFT's kernels, are kept and shared too.\n",
    .example = "  kdb run -- python train.py\n"
               "  kdb run --source ~/gfx90a68.kdb --tag torch-1.13 -- ./job.sh\n"
               "  srun kdb run --shared /scratch/kernels -- python train.py\n",
    .options =
        {
            {.name = "source",
             .value = "SOURCE",
             .help = "stores to serve (MIOpen's own db directory)"},
            {.name = "userdb",
             .value = "DIR",
             .help = "where kernels are saved (~/.cache/kdbfs/user/IDENTITY)"},
            {.name = "shared",
             .value = "DIR",
             .help = "share kernels with other nodes through DIR"},
            {.name = "shared-read-only",
             .value = "DIR",
             .help = "use what is in DIR, and publish nothing"},
            {.name = "miopen", .value = "LIB", .help = "the libMIOpen.so that COMMAND loads"},
            {.name = "tag", .value = "NAME", .help = "the IDENTITY (the library's build ID)"},
            {.name = "no-fuse", .help = "serve real files on local disk, and mount nothing"},
            {.name = "quiet", .help = "print only warnings and errors"},
            {.name = "report",
             .value = "FILE",
             .help = "write what was compiled and searched, as JSON"},
            {.name = "expect-warm", .help = "exit 1 if COMMAND succeeds, but compiled or searched"},
        },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .takes_command = true,
    .function = job_run,
};
