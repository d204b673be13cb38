/* kdb prune: drops what has not been used, and gives the space back. */
#include "kdb/cache/prune.h"

#include "base/text.h"
#include "kdb/cache/words.h"
#include "kdb/cli/command.h"

static bool read_limits(const struct call *call, struct prune_call *limits, struct error *err)
{
    const char *age = call_option(call, "older-than"), *size = call_option(call, "max-size");
    size_t bytes = SIZE_MAX;
    if (age && !words_read_age(age, &limits->age))
        return fail(err, EINVAL, "--older-than %s: not an age such as 12h, 30d or 8w", age);
    if (size && !text_size(span_of(size), &bytes))
        return fail(err, EINVAL, "--max-size %s: not a size such as 500M or 20G", size);
    limits->size = bytes;
    return true;
}

static int run_prune(const struct call *call, struct error *err)
{
    struct prune_call limits = {call->operands[0], INT64_MAX, UINT64_MAX,
                                call_option(call, "dry-run") != NULL,
                                call_option(call, "verbose") != NULL};
    if (!read_limits(call, &limits, err))
        return EXIT_WRONG_CALL;
    return prune(&limits, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command prune_command = {
    .name = "prune",
    .summary = "Drop the kernels that were used longest ago, and free the space",
    .usage = "[DIR] [OPTIONS]",
    .details = "It trims the caches that 'kdb cache [DIR]' lists: first those of versions that\n"
               "nobody runs, then kernel by kernel. Jobs may be running. Overrides, drafts and\n"
               "your own files stay. Without a limit, it only gives unused space back.\n",
    .example = "  kdb prune --older-than 90d --dry-run\n"
               "  kdb prune /shared/kernels --max-size 20G\n",
    .options = {{"older-than", "AGE", "drop what was not used for this long: 12h, 30d, 8w", 0},
                {"max-size", "SIZE", "drop until the caches take this much together", 0},
                {"dry-run", NULL, "only say what would go", 'n'},
                {"verbose", NULL, "name each kernel", 'v'}},
    .max_operands = 1,
    .function = run_prune,
};
