/* The input is read as a find file, as a tuning file, and as a bundle of such files. */
#include "fuzz.h"

#include "tuning/bundle.h"
#include "tuning/problem.h"
#include "tuning/read.h"

#include <math.h>

static void count_fault(void *context, const struct tuning_fault *fault)
{
    REQUIRE(fault->cause && fault->number > 0 && fault->effect != LINE_GOOD);
    ++*(size_t *)context;
}

static size_t parse(struct tuning_set *set, enum tuning_kind kind, struct span text)
{
    struct error err;
    size_t faults = 0;
    const char *name = kind == TUNING_FIND ? "gfx90a68.HIP.1.ufdb.txt" : "gfx90a68.HIP.1.udb.txt";
    struct tuning_file *file = tuning_set_add(set, name, kind, false, &err);
    REQUIRE(file && tuning_parse(set, file, name, text,
                                 (struct tuning_listener){count_fault, &faults}, &err));
    return faults;
}

static void check_problem(enum tuning_kind kind, struct span key)
{
    struct problem problem;
    AUTO_BUFFER struct buffer shape = {0}, command = {0}, perf_key = {0};
    if (!(kind == TUNING_FIND ? problem_from_find_key : problem_from_perf_key)(key, &problem))
        return;
    problem_shape(&problem, &shape);
    problem_perf_key(&problem, &perf_key);
    if (problem_driver(&problem, &command))
        REQUIRE(!strpbrk(command.data, "$`'\"\\;&|<>(){}*?#~\n"));
}

/* Whatever was read, what is written has no fault, and reads back as the same. */
static void check_text(enum tuning_kind kind, struct span text)
{
    AUTO_TUNING_SET struct tuning_set set = {0}, again = {0}, bundled = {0};
    AUTO_BUFFER struct buffer printed = {0}, bundle = {0};
    struct error err;
    parse(&set, kind, text);
    for (struct tuning_walk at = {.set = &set}; tuning_next(&at);) {
        REQUIRE(span_within(at.record->key, text) && span_within(at.record->solver, text));
        REQUIRE(kind == TUNING_PERF || (isfinite(at.record->time) && at.record->time > 0));
        check_problem(kind, at.record->key);
    }
    tuning_print(set.files.items[0], &printed);
    REQUIRE(parse(&again, kind, buffer_span(&printed)) == 0);
    REQUIRE(tuning_count(&again) == tuning_count(&set));
    REQUIRE(tuning_bundle_print(&set, &bundle, &err) &&
            tuning_bundle_parse(&bundled, buffer_span(&bundle), &err));
    REQUIRE(tuning_count(&bundled) == tuning_count(&set));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_TUNING_SET struct tuning_set set = {0};
    struct error err;
    check_text(TUNING_FIND, input_span(data, size));
    check_text(TUNING_PERF, input_span(data, size));
    REQUIRE(tuning_bundle_parse(&set, input_span(data, size), &err) || error_has_reason(&err));
    return 0;
}
