/*
 * A find key, where three dimensions put a depth before each height:
 *
 *     C-H-W-fHxfW-K-oH-oW-N-pHxpW-sHxsW-dHxdW-bias-LAYOUT[-LAYOUT-LAYOUT]-TYPE-DIRECTION[_gG]...
 *
 * A perf key, joined by "x":
 *
 *     dimensions C H W D fH fW fD K N pH pW pD sH sW sD dH dW dD bias groups LAYOUT TYPE DIRECTION
 *
 * In both, the backward directions swap the two tensors.
 */
#include "tuning/problem.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

static enum axis first_axis(const struct problem *problem)
{
    return problem->dimensions == 3 ? AXIS_D : AXIS_H;
}

static bool take_number(struct span *rest, char separator, uint32_t *number)
{
    uint64_t value;
    if (!text_number(span_split(rest, separator), 10, INT32_MAX, &value))
        return false;
    *number = (uint32_t)value;
    return true;
}

static bool take_axes(struct span *rest, char separator, const struct problem *problem,
                      uint32_t axes[static AXES])
{
    for (enum axis axis = first_axis(problem); axis < AXES; axis++)
        if (!take_number(rest, separator, &axes[axis]))
            return false;
    return true;
}

static bool take_joined(struct span *rest, const struct problem *problem,
                        uint32_t axes[static AXES])
{
    struct span field = span_split(rest, '-');
    return take_axes(&field, 'x', problem, axes) && !field.data;
}

/* Words go into commands, so they hold nothing that a shell reads. */
static bool is_word(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]) && text.data[i] != '_')
            return false;
    return text.size > 0;
}

static bool take_direction(struct span field, struct problem *problem)
{
    if (!is_word(field) || !strchr("FBW", field.data[0]) ||
        (field.size > 1 && field.data[1] != '_'))
        return false;
    problem->direction = field.data[0];
    problem->extra = span_skip(field, 1);
    if (problem->direction != 'F') {
        struct tensor first = problem->x;
        problem->x = problem->y;
        problem->y = first;
    }
    return is_word(problem->x.layout) && is_word(problem->y.layout) &&
           is_word(problem->filter_layout) && is_word(problem->type);
}

static bool take_groups(struct problem *problem)
{
    problem->groups = 1;
    if (!span_starts(problem->extra, "_g"))
        return true;
    struct span rest = span_skip(problem->extra, 2);
    bool taken = take_number(&rest, '_', &problem->groups);
    problem->extra =
        span_skip(problem->extra, problem->extra.size - rest.size - (rest.data != NULL));
    return taken;
}

bool problem_from_find_key(struct span key, struct problem *problem)
{
    size_t fields = 1;
    for (size_t i = 0; i < key.size; i++)
        fields += key.data[i] == '-';
    /* Three layouts add two fields, and so do three dimensions, where the fourth is a width. */
    struct span rest = key, fourth = {0};
    for (int i = 0; i < 4; i++)
        fourth = span_split(&rest, '-');
    bool flat = fourth.size && memchr(fourth.data, 'x', fourth.size);
    size_t least = flat ? 15 : 17;
    *problem =
        (struct problem){.dimensions = flat ? 2 : 3, .x.size = {1}, .y.size = {1}, .filter = {1}};
    rest = key;
    if ((fields != least && fields != least + 2) ||
        !take_number(&rest, '-', &problem->x.channels) ||
        !take_axes(&rest, '-', problem, problem->x.size) ||
        !take_joined(&rest, problem, problem->filter) ||
        !take_number(&rest, '-', &problem->y.channels) ||
        !take_axes(&rest, '-', problem, problem->y.size) ||
        !take_number(&rest, '-', &problem->batch) || !take_joined(&rest, problem, problem->pad) ||
        !take_joined(&rest, problem, problem->stride) ||
        !take_joined(&rest, problem, problem->dilation) || !take_number(&rest, '-', &problem->bias))
        return false;
    problem->x.layout = problem->filter_layout = problem->y.layout = span_split(&rest, '-');
    if (fields > least) {
        problem->filter_layout = span_split(&rest, '-');
        problem->y.layout = span_split(&rest, '-');
    }
    problem->type = span_split(&rest, '-');
    return take_direction(rest, problem) && take_groups(problem);
}

static bool take_depth_last(struct span *rest, uint32_t axes[static AXES])
{
    return take_number(rest, 'x', &axes[AXIS_H]) && take_number(rest, 'x', &axes[AXIS_W]) &&
           take_number(rest, 'x', &axes[AXIS_D]);
}

static bool derive_size(struct problem *problem, enum axis axis)
{
    int64_t stride = problem->stride[axis];
    int64_t reach = problem->dilation[axis] * ((int64_t)problem->filter[axis] - 1) + 1 -
                    2 * (int64_t)problem->pad[axis];
    bool forward = problem->direction == 'F';
    if (!stride)
        return false;
    int64_t size = forward ? (problem->x.size[axis] - reach) / stride + 1
                           : ((int64_t)problem->y.size[axis] - 1) * stride + reach;
    size = size > 0 ? size : 1;
    (forward ? &problem->y : &problem->x)->size[axis] = (uint32_t)size;
    return size <= INT32_MAX;
}

bool problem_from_perf_key(struct span key, struct problem *problem)
{
    struct span rest = span_split(&key, '@');
    uint32_t dimensions;
    *problem = (struct problem){.y.size = {1}};
    if (!take_number(&rest, 'x', &dimensions) || dimensions < 2 || dimensions > 3 ||
        !take_number(&rest, 'x', &problem->x.channels) ||
        !take_depth_last(&rest, problem->x.size) || !take_depth_last(&rest, problem->filter) ||
        !take_number(&rest, 'x', &problem->y.channels) ||
        !take_number(&rest, 'x', &problem->batch) || !take_depth_last(&rest, problem->pad) ||
        !take_depth_last(&rest, problem->stride) || !take_depth_last(&rest, problem->dilation) ||
        !take_number(&rest, 'x', &problem->bias) || !take_number(&rest, 'x', &problem->groups))
        return false;
    problem->dimensions = dimensions;
    problem->x.layout = problem->filter_layout = problem->y.layout = span_split(&rest, 'x');
    /* A type may hold an "x" itself, as INT8x4 does. */
    if (rest.size < 3 || rest.data[rest.size - 2] != 'x')
        return false;
    problem->type = span_head(rest, rest.size - 2);
    bool valid = take_direction(span_skip(rest, rest.size - 1), problem);
    for (enum axis axis = first_axis(problem); valid && axis < AXES; axis++)
        valid = derive_size(problem, axis);
    return valid;
}

static void add_depth_last(struct buffer *out, const uint32_t axes[static AXES])
{
    buffer_printf(out, "x%" PRIu32 "x%" PRIu32 "x%" PRIu32, axes[AXIS_H], axes[AXIS_W],
                  axes[AXIS_D]);
}

void problem_perf_key(const struct problem *problem, struct buffer *out)
{
    bool forward = problem->direction == 'F';
    const struct tensor *in = forward ? &problem->x : &problem->y;
    buffer_printf(out, "%ux%" PRIu32, problem->dimensions, in->channels);
    add_depth_last(out, in->size);
    add_depth_last(out, problem->filter);
    buffer_printf(out, "x%" PRIu32 "x%" PRIu32, forward ? problem->y.channels : problem->x.channels,
                  problem->batch);
    add_depth_last(out, problem->pad);
    add_depth_last(out, problem->stride);
    add_depth_last(out, problem->dilation);
    buffer_printf(out, "x%" PRIu32 "x%" PRIu32 "x%.*sx%.*sx%c", problem->bias, problem->groups,
                  SPAN_BRIEF(in->layout), SPAN_BRIEF(problem->type), problem->direction);
}

static void add_axes(struct buffer *out, const char *before, const struct problem *problem,
                     const uint32_t axes[static AXES])
{
    for (enum axis axis = first_axis(problem); axis < AXES; axis++)
        buffer_printf(out, "%s%" PRIu32, axis == first_axis(problem) ? before : "x", axes[axis]);
}

static void add_axes_unless(struct buffer *out, const char *before, const struct problem *problem,
                            const uint32_t axes[static AXES], uint32_t usual)
{
    if (axes[first_axis(problem)] != usual || axes[AXIS_H] != usual || axes[AXIS_W] != usual)
        add_axes(out, before, problem, axes);
}

void problem_shape(const struct problem *problem, struct buffer *out)
{
    buffer_add_text(out, problem->direction == 'F'   ? "fwd "
                         : problem->direction == 'B' ? "bwd "
                                                     : "wrw ");
    for (size_t i = 0; i < problem->type.size; i++)
        buffer_printf(out, "%c", tolower((unsigned char)problem->type.data[i]));
    buffer_printf(out, " %.*s", SPAN_BRIEF(problem->x.layout));
    if (!span_equal(problem->x.layout, problem->filter_layout) ||
        !span_equal(problem->x.layout, problem->y.layout))
        buffer_printf(out, ",%.*s,%.*s", SPAN_BRIEF(problem->filter_layout),
                      SPAN_BRIEF(problem->y.layout));
    buffer_printf(out, " %" PRIu32 "x%" PRIu32, problem->batch, problem->x.channels);
    add_axes(out, "x", problem, problem->x.size);
    buffer_printf(out, " -> %" PRIu32 "x%" PRIu32, problem->batch, problem->y.channels);
    add_axes(out, "x", problem, problem->y.size);
    add_axes(out, " filter ", problem, problem->filter);
    add_axes_unless(out, " pad ", problem, problem->pad, 0);
    add_axes_unless(out, " stride ", problem, problem->stride, 1);
    add_axes_unless(out, " dilation ", problem, problem->dilation, 1);
    if (problem->groups != 1)
        buffer_printf(out, " groups %" PRIu32, problem->groups);
    if (problem->bias)
        buffer_add_text(out, " bias");
    if (problem->extra.size)
        buffer_printf(out, " %.*s", SPAN_BRIEF(span_skip(problem->extra, 1)));
}

static const char *driver_operation(struct span type)
{
    static const char *const operations[][2] = {
        {"FP32", "conv"},     {"FP16", "convfp16"},          {"BF16", "convbfp16"},
        {"INT8", "convint8"}, {"INT8INT8INT32", "convint8"}, {"FP8", "convfp8"},
        {"BF8", "convbfp8"},
    };
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (span_is(type, operations[i][0]))
            return operations[i][1];
    return NULL;
}

static void add_flags(struct buffer *out, const struct problem *problem,
                      const char *const flags[static AXES], const uint32_t axes[static AXES])
{
    for (enum axis axis = first_axis(problem); axis < AXES; axis++)
        buffer_printf(out, " %s %" PRIu32, flags[axis], axes[axis]);
}

static void add_layout(struct buffer *out, const char *flag, struct span layout)
{
    if (!span_is(layout, "NCHW") && !span_is(layout, "NCDHW"))
        buffer_printf(out, " %s %.*s", flag, SPAN_BRIEF(layout));
}

/* The flags come in the order of the commands that MIOpen logs. */
bool problem_driver(const struct problem *problem, struct buffer *out)
{
    const char *operation = driver_operation(problem->type);
    if (!operation || problem->extra.size)
        return false;
    buffer_printf(out, "MIOpenDriver %s -n %" PRIu32 " -c %" PRIu32, operation, problem->batch,
                  problem->x.channels);
    add_flags(out, problem, (const char *[]){"--in_d", "-H", "-W"}, problem->x.size);
    buffer_printf(out, " -k %" PRIu32, problem->y.channels);
    add_flags(out, problem, (const char *[]){"--fil_d", "-y", "-x"}, problem->filter);
    add_flags(out, problem, (const char *[]){"--pad_d", "-p", "-q"}, problem->pad);
    add_flags(out, problem, (const char *[]){"--conv_stride_d", "-u", "-v"}, problem->stride);
    add_flags(out, problem, (const char *[]){"--dilation_d", "-l", "-j"}, problem->dilation);
    if (problem->dimensions == 3)
        buffer_add_text(out, " --spatial_dim 3");
    add_layout(out, "--in_layout", problem->x.layout);
    add_layout(out, "--fil_layout", problem->filter_layout);
    add_layout(out, "--out_layout", problem->y.layout);
    buffer_printf(out, " -m conv -g %" PRIu32 " -F %d -t 1", problem->groups,
                  problem->direction == 'F'   ? 1
                  : problem->direction == 'B' ? 2
                                              : 4);
    return true;
}
