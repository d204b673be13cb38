#include "kdb/cli/problems.h"

#include "tuning/line.h"
#include "tuning/problem.h"

#include <math.h>

struct listed_problem problem_at(const struct tuning_set *set, struct tuning_file *file,
                                 struct span key)
{
    const struct tuning_record *record = tuning_lookup(file, key);
    if (file->parts.kind == TUNING_PERF)
        return (struct listed_problem){file, key, NULL, record};
    return (struct listed_problem){file, key, isfinite(record->time) ? record : NULL,
                                   tuning_parameters(tuning_set_partner(set, file), key)};
}

static const struct tuning_record *parameters_of(const struct listed_problem *problem,
                                                 struct span solver)
{
    const struct tuning_record *record = problem->parameters;
    while (record && !span_equal(record->solver, solver))
        record = record->next;
    return record;
}

const struct tuning_record *problem_best_parameters(const struct listed_problem *problem)
{
    return problem->line ? parameters_of(problem, problem->line->solver) : NULL;
}

bool problem_is_naive(const struct listed_problem *problem)
{
    return problem->line &&
           memmem(problem->line->solver.data, problem->line->solver.size, "Naive", 5) != NULL;
}

static bool parse(const struct listed_problem *listed, struct problem *problem)
{
    return listed->file->parts.kind == TUNING_FIND ? problem_from_find_key(listed->key, problem)
                                                   : problem_from_perf_key(listed->key, problem);
}

/* dimensions N C H W D, and then words of its own. */
static bool add_batchnorm(const struct listed_problem *problem, struct buffer *out)
{
    struct span rest = problem->key, fields[6];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = span_split(&rest, 'x');
    if (!span_starts(problem->file->parts.gpu, "batchnorm_") || !rest.size)
        return false;
    buffer_printf(out, "batchnorm %.*sx%.*s", SPAN_BRIEF(fields[1]), SPAN_BRIEF(fields[2]));
    if (span_is(fields[0], "3"))
        buffer_printf(out, "x%.*s", SPAN_BRIEF(fields[5]));
    buffer_printf(out, "x%.*sx%.*s", SPAN_BRIEF(fields[3]), SPAN_BRIEF(fields[4]));
    static const char *const flags[] = {"save", "running", "saved"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (span_is(span_split(&rest, 'x'), "1"))
            buffer_printf(out, " %s", flags[i]);
    while (rest.size) {
        buffer_add_text(out, " ");
        buffer_add(out, span_split(&rest, 'x'));
    }
    return true;
}

void problem_add_shape(const struct listed_problem *listed, struct buffer *out)
{
    struct problem problem;
    if (parse(listed, &problem))
        problem_shape(&problem, out);
    else if (!add_batchnorm(listed, out))
        buffer_add(out, listed->key);
}

bool problem_add_driver(const struct listed_problem *listed, struct buffer *out)
{
    struct problem problem;
    return parse(listed, &problem) && problem_driver(&problem, out);
}

static struct span time_text(const struct find_item *item)
{
    struct span measures = item->measures;
    return span_split(&measures, ',');
}

static struct find_item best_item(const struct tuning_record *line)
{
    struct find_item item = {0};
    for (struct span rest = line->value; rest.size && item.solver.data != line->solver.data;)
        item = line_take_item(&rest);
    return item;
}

void problem_add_time(const struct tuning_record *line, struct buffer *out)
{
    const struct find_item item = best_item(line);
    buffer_add(out, time_text(&item));
}

/* From the digits, since a float would gain some. A comma ends them. */
static json_t *time_to_json(const struct find_item *item)
{
    return item->measures.data ? json_real(strtod(item->measures.data, NULL)) : json_null();
}

static void put_parameters(json_t **object, const struct tuning_record *record)
{
    json_put_text(object, "parameters", record ? record->value : (struct span){0});
}

static json_t *solver_to_json(struct span solver, const struct find_item *item,
                              const struct tuning_record *parameters)
{
    json_t *object = json_object();
    json_put_text(&object, "solver", solver);
    json_put(&object, "time_ms", item ? time_to_json(item) : json_null());
    json_put(&object, "workspace",
             item && item->workspace <= INT64_MAX ? json_integer((json_int_t)item->workspace)
                                                  : json_null());
    json_put_text(&object, "algorithm", item ? item->algorithm : (struct span){0});
    put_parameters(&object, parameters);
    return object;
}

static bool is_timed(const struct listed_problem *problem, struct span solver)
{
    for (struct span rest = problem->line ? problem->line->value : (struct span){0}; rest.size;)
        if (span_equal(line_take_item(&rest).solver, solver))
            return true;
    return false;
}

static json_t *solvers_to_json(const struct listed_problem *problem)
{
    json_t *array = json_array();
    for (struct span rest = problem->line ? problem->line->value : (struct span){0}; rest.size;) {
        const struct find_item item = line_take_item(&rest);
        json_push(&array, solver_to_json(item.solver, &item, parameters_of(problem, item.solver)));
    }
    for (const struct tuning_record *at = problem->parameters; at; at = at->next)
        if (!is_timed(problem, at->solver))
            json_push(&array, solver_to_json(at->solver, NULL, at));
    return array;
}

json_t *problem_to_json(const struct listed_problem *problem)
{
    AUTO_BUFFER struct buffer shape = {0}, driver = {0};
    const struct tuning_record *line = problem->line;
    const struct find_item best = line ? best_item(line) : (struct find_item){0};
    problem_add_shape(problem, &shape);
    problem_add_driver(problem, &driver);
    json_t *object = shape.failed || driver.failed ? NULL : json_object();
    json_put_string(&object, "file", problem->file->name);
    json_put_text(&object, "gpu", problem->file->parts.gpu);
    json_put_text(&object, "key", problem->key);
    json_put_text(&object, "shape", buffer_span(&shape));
    json_put_text(&object, "solver", best.solver);
    json_put(&object, "time_ms", time_to_json(&best));
    put_parameters(&object, problem_best_parameters(problem));
    json_put(&object, "naive", json_boolean(problem_is_naive(problem)));
    json_put_string(&object, "driver", driver.data);
    json_put(&object, "solvers", solvers_to_json(problem));
    return object;
}
