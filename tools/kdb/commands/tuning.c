/* kdb tuning: the problems that MIOpen has searched or tuned, and what it chose for each. */
#include "base/digest_set.h"
#include "base/log.h"
#include "base/text.h"
#include "kdb/cli/command.h"
#include "kdb/cli/grid.h"
#include "kdb/cli/problems.h"
#include "kdb/cli/record_source.h"

#include <fnmatch.h>

enum style {
    AS_TABLE,
    AS_JSON,
    AS_DRIVER
};

struct listing {
    enum style style;
    const char *glob; /* or NULL */
    bool only_naive;
    struct grid grid;
    struct json_stream stream;
    struct table commands; /* those printed, as strings: each GPU has the same problems */
    size_t matched, without_command;
};

static void listing_free(struct listing *listing)
{
    grid_free(&listing->grid);
    table_free(&listing->commands, free);
}

static unsigned long hash_text(const void *text, unsigned long seed)
{
    return table_hash(span_of(text), seed);
}

static bool same_text(const void *a, const void *b)
{
    return strcmp(a, b) == 0;
}

static bool matches_text(const char *glob, struct span text)
{
    AUTO_FREE char *copy = strndup(text.data, text.size);
    return copy && fnmatch(glob, copy, 0) == 0;
}

static bool matches(const char *glob, const struct listed_problem *problem)
{
    AUTO_BUFFER struct buffer shape = {0};
    problem_add_shape(problem, &shape);
    bool found = matches_text(glob, buffer_span(&shape)) || matches_text(glob, problem->key) ||
                 matches_text(glob, problem->file->parts.gpu);
    if (problem->line)
        return found || matches_text(glob, problem->line->solver);
    for (const struct tuning_record *at = problem->parameters; at && !found; at = at->next)
        found = matches_text(glob, at->solver);
    return found;
}

/* "3_4_0_" of "HIP.3_4_0_". */
static struct span version_of(const struct tuning_file *file)
{
    struct span suffix = file->parts.suffix;
    span_split(&suffix, '.');
    return suffix.size ? suffix
                       : span_of(file->parts.ending.data && !file->parts.user ? "system" : "-");
}

static void add_row(struct grid *grid, const struct listed_problem *problem,
                    const struct tuning_record *tuned)
{
    AUTO_BUFFER struct buffer shape = {0}, time = {0};
    problem_add_shape(problem, &shape);
    if (problem->line)
        problem_add_time(problem->line, &time);
    const struct tuning_record *named = problem->line ? problem->line : tuned;
    grid_text(grid, COLOUR_NONE, problem->file->parts.gpu);
    grid_text(grid, COLOUR_DIM, version_of(problem->file));
    grid_text(grid, COLOUR_NONE, buffer_span(&shape));
    grid_text(grid, problem_is_naive(problem) ? COLOUR_YELLOW : COLOUR_NONE, named->solver);
    grid_text(grid, COLOUR_NONE, time.size ? buffer_span(&time) : span_of("-"));
    grid_text(grid, COLOUR_NONE, tuned ? tuned->value : span_of("-"));
}

static bool print_command(struct listing *listing, const struct listed_problem *problem,
                          struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    if (!problem_add_driver(problem, &line)) {
        listing->without_command++;
        return true;
    }
    if (!buffer_ok(&line, err) || table_find(&listing->commands, line.data))
        return !line.failed;
    AUTO_FREE char *copy = allocated(strdup(line.data), err);
    return copy && table_add(&listing->commands, copy, err) && STEAL(copy) &&
           output_line(&line, err);
}

static bool show(struct listing *listing, const struct listed_problem *problem, struct error *err)
{
    if (listing->glob && !matches(listing->glob, problem))
        return true;
    listing->matched++;
    if (listing->only_naive && !problem_is_naive(problem))
        return true;
    if (listing->style == AS_JSON)
        return json_stream_add(&listing->stream, problem_to_json(problem), err);
    if (listing->style == AS_DRIVER)
        return print_command(listing, problem, err);
    if (problem->line)
        add_row(&listing->grid, problem, problem_best_parameters(problem));
    for (const struct tuning_record *at = problem->parameters; at && !problem->line; at = at->next)
        add_row(&listing->grid, problem, at);
    return true;
}

/* A user's find line hides AMD's. */
static bool is_hidden(const struct tuning_set *set, const struct tuning_file *file, struct span key)
{
    for (size_t i = 0; !file->parts.user && file->parts.ending.data && i < set->files.count; i++) {
        struct tuning_file *other = set->files.items[i];
        if (other->parts.user && span_equal(other->parts.gpu, file->parts.gpu) &&
            tuning_lookup(other, key))
            return true;
    }
    return false;
}

/* Parameters get a row of their own only if no find line has shown them. */
static bool show_kind(struct listing *listing, const struct tuning_set *set, enum tuning_kind kind,
                      struct digest_set *shown, struct error *err)
{
    for (size_t i = 0; i < set->files.count; i++) {
        struct tuning_file *file = set->files.items[i];
        if (file->parts.kind != kind)
            continue;
        tuning_sort(file);
        for (size_t k = 0; k < file->records.count; k++) {
            const struct tuning_record *record = file->records.items[k];
            const struct listed_problem problem = problem_at(set, file, record->key);
            if (kind == TUNING_FIND && problem.parameters)
                digest_set_add(shown, (uintptr_t)problem.parameters);
            if (!(kind == TUNING_FIND ? is_hidden(set, file, record->key)
                                      : digest_set_has(shown, (uintptr_t)record)) &&
                !show(listing, &problem, err))
                return false;
        }
    }
    return true;
}

static bool finish(struct listing *listing, struct error *err)
{
    if (listing->without_command)
        log_warning("no MIOpenDriver command is known for %zu problem%s", listing->without_command,
                    plural(listing->without_command));
    return listing->style == AS_JSON ? json_stream_end(&listing->stream, err)
                                     : grid_print(&listing->grid, err) && output_flush(err);
}

static int list_problems(const struct call *call, struct error *err)
{
    static const struct column columns[] = {{"GPU", false},   {"MIOPEN", false},
                                            {"SHAPE", false}, {"SOLVER", false},
                                            {"MS", true},     {"PARAMETERS", false}};
    if (call_option(call, "json") && call_option(call, "driver")) {
        error_set(err, EINVAL, NULL, "give --json or --driver; the JSON has each command too");
        return EXIT_WRONG_CALL;
    }
    AUTO(record_source_close) struct record_source source = {.alone = true};
    AUTO(digest_set_free) struct digest_set shown = {0};
    AUTO(listing_free)
    struct listing listing = {call_option(call, "json")     ? AS_JSON
                              : call_option(call, "driver") ? AS_DRIVER
                                                            : AS_TABLE,
                              call->count > 1 ? call->operands[1] : NULL,
                              call_option(call, "naive") != NULL,
                              .grid = {.columns = columns, .count = COUNT_OF(columns)}};
    bool listed = record_source_open(&source, call->operands[0], err) &&
                  (source.files ||
                   fail_at(err, ENOENT, call->operands[0],
                           "no find or tuning file there" REMEDY
                           "give a directory such as ~/.config/miopen, once a job has searched")) &&
                  table_init(&listing.commands, hash_text, same_text, err) &&
                  show_kind(&listing, &source.set, TUNING_FIND, &shown, err) &&
                  show_kind(&listing, &source.set, TUNING_PERF, &shown, err) &&
                  finish(&listing, err) &&
                  (listing.matched || !listing.glob ||
                   fail(err, ENOENT,
                        "no key, shape, solver or GPU matches '%s'" REMEDY
                        "a GLOB must match the whole text, as '*3x3*' does",
                        listing.glob));
    return listed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command tuning_command = {
    .name = "tuning",
    .summary = "List the problems that MIOpen has searched, with the solver that it chose",
    .usage = "SOURCE [GLOB] [OPTIONS]",
    .details =
        "SOURCE names find and tuning files, directories of them, a userdb, or an identity's\n"
        "shared directory; 'auto' is your own. GLOB matches a shape, key, solver or GPU.\n",
    .example = "  kdb tuning auto '*filter 3x3*'\n"
               "  kdb tuning ~/.config/miopen --naive --driver > worth-tuning.sh\n",
    .options =
        {
            {.name = "naive", .help = "only those that ended on a naive solver"},
            {.name = "driver", .help = "print the MIOpenDriver command for each"},
            {.name = "json", .help = "print JSON, with every solver"},
        },
    .min_operands = 1,
    .max_operands = 2,
    .function = list_problems,
};
