#include "tuning/line.h"

#include "base/text.h"
#include "tuning/problem.h"

#include <ctype.h>
#include <math.h>

#define ALGORITHM_PREFIX "miopenConvolution"

static bool reject(struct line *line, enum line_effect effect, const char *cause)
{
    line->effect = effect;
    line->cause = cause;
    return false;
}

/* 0 unless it is a plain decimal that MIOpen's float holds. */
static float parse_time(struct span text)
{
    char digits[32] = "", *end;
    if (!text.size || text.size >= sizeof digits)
        return 0;
    memcpy(digits, text.data, text.size);
    if (strspn(digits, "0123456789.eE+-") != text.size)
        return 0;
    float time = strtof(digits, &end);
    return *end || !isnormal(time) ? 0 : time;
}

/* False if it lacks a field. A workspace that is no number is UINT64_MAX. */
static bool parse_item(struct span text, struct find_item *item)
{
    *item = (struct find_item){.id = span_split(&text, ':')};
    bool is_old = span_starts(item->id, ALGORITHM_PREFIX);
    item->solver = is_old ? span_split(&text, ',') : item->id;
    struct span measures = text, time = span_split(&text, ','), workspace = span_split(&text, ',');
    item->measures = span_head(measures, time.size + 1 + workspace.size);
    item->time = parse_time(time);
    if (!text_number(workspace, 10, UINT64_MAX, &item->workspace))
        item->workspace = UINT64_MAX;
    struct span third = span_split(&text, ',');
    item->algorithm = is_old ? item->id : third;
    return item->solver.size && third.data && (!is_old || text.size);
}

struct find_item line_take_item(struct span *items)
{
    struct find_item item;
    parse_item(span_split(items, ';'), &item);
    return item;
}

static bool is_identifier(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]))
            return false;
    return true;
}

/* `direction` is the key's, or 0 if that is no convolution's. */
static bool check_algorithm(struct span algorithm, char direction, struct line *line)
{
#define ALGORITHMS(way)                                                                            \
    {                                                                                              \
        ALGORITHM_PREFIX way "AlgoImplicitGEMM", ALGORITHM_PREFIX way "AlgoDirect",                \
            ALGORITHM_PREFIX way "AlgoGEMM", ALGORITHM_PREFIX way "AlgoWinograd",                  \
            ALGORITHM_PREFIX way "AlgoFFT"                                                         \
    }
    static const char *const names[][5] = {ALGORITHMS("Fwd"), ALGORITHMS("BwdData"),
                                           ALGORITHMS("BwdWeights")};
    bool is_cut = false;
    for (size_t way = 0; way < COUNT_OF(names); way++) {
        for (size_t i = 0; i < COUNT_OF(names[way]); i++) {
            struct span name = span_of(names[way][i]);
            if (span_equal(name, algorithm))
                return !direction || direction == "FBW"[way] ||
                       reject(line, LINE_FAILS, "an algorithm is for another direction");
            is_cut |= span_equal(span_head(name, algorithm.size), algorithm);
        }
    }
    if (!direction && span_is(algorithm, "fusion"))
        return true;
    return is_cut || !is_identifier(algorithm)
               ? reject(line, LINE_FAILS, "an algorithm's name is cut off or damaged")
               : reject(line, LINE_FOREIGN, "an algorithm is unknown");
}

static bool is_among(struct span id, const struct span *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (span_equal(id, ids[i]))
            return true;
    return false;
}

static void check_find(struct line *line)
{
    struct problem problem;
    char direction = (char)(problem_from_find_key(line->key, &problem) ? problem.direction : 0);
    struct span ids[TUNING_ITEMS_MAX];
    size_t count = 0;
    bool timed = true;
    for (struct span rest = line->items; rest.size;) {
        struct span text = span_split(&rest, ';');
        struct find_item item;
        if (!parse_item(text, &item)) {
            if (memchr(text.data, ':', text.size))
                reject(line, LINE_FAILS, "it is cut off, or lacks a field");
            else
                reject(line, LINE_IGNORED, "it is cut off, or an item has no ':'");
            return;
        }
        if (!span_is(item.id, RETIRED_ALGORITHM) &&
            !check_algorithm(item.algorithm, direction, line))
            return;
        timed &= item.time > 0 && item.workspace != UINT64_MAX;
        line->is_checkable = item.id.data == item.solver.data || span_ends(text, "<unused>");
        /* Of two items with one ID, MIOpen takes the first. */
        if (!is_among(item.id, ids, count) && (!count || item.time < line->time)) {
            line->time = item.time;
            line->solver = item.solver;
        }
        ids[count++] = item.id;
    }
    if (!timed)
        reject(line, LINE_BOGUS, "a time is not a positive number, or a workspace is no size");
}

static void check_perf(struct line *line)
{
    for (struct span rest = line->items; rest.size;) {
        struct span parameters = span_split(&rest, ';');
        if (!span_split(&parameters, ':').size || !parameters.data) {
            reject(line, LINE_IGNORED, "it is cut off, or an item has no ':'");
            return;
        }
    }
}

/* What MIOpen's next record does to a last line that has no newline. No find value holds a "=". */
static bool is_glued(enum tuning_kind kind, struct span items)
{
    if (kind == TUNING_FIND)
        return memchr(items.data, '=', items.size);
    return memmem(items.data, items.size, "xF=", 3) || memmem(items.data, items.size, "xB=", 3) ||
           memmem(items.data, items.size, "xW=", 3);
}

static bool check_bytes(enum tuning_kind kind, struct span text, struct line *line)
{
    if (text.size > TUNING_LINE_MAX)
        return reject(line, LINE_IGNORED, "it is longer than the limit of 1 MiB");
    size_t separators = 0, controls = 0;
    for (size_t i = 0; i < text.size; i++) {
        separators += text.data[i] == ';';
        controls += text_is_control(text.data[i]);
    }
    line->items = text;
    struct span key = span_split(&line->items, '=');
    bool has_key = key.size && line->items.data;
    for (size_t i = 0; has_key && controls && i < key.size; i++)
        has_key = !text_is_control(key.data[i]);
    line->key = has_key ? key : (struct span){0};
    enum line_effect worst = has_key && kind == TUNING_FIND ? LINE_FAILS : LINE_IGNORED;
    if (controls)
        return reject(line, worst,
                      memchr(text.data, 0, text.size) ? "it has zero bytes, as after a crash"
                                                      : "it has a control character");
    if (!has_key)
        return reject(line, LINE_IGNORED, "it has no key and '='");
    if (!line->items.size)
        return reject(line, LINE_IGNORED, "nothing follows its '='");
    if (separators >= TUNING_ITEMS_MAX)
        return reject(line, LINE_IGNORED, "it has more than 256 solvers");
    return !is_glued(kind, line->items) || reject(line, worst, "two records have run together");
}

struct line line_parse(enum tuning_kind kind, struct span text)
{
    struct line line = {0};
    if (check_bytes(kind, text, &line))
        (kind == TUNING_FIND ? check_find : check_perf)(&line);
    return line;
}
