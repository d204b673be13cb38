/* The convolution that a key stands for. No state. */
#pragma once

#include "base/buffer.h"

enum axis {
    AXIS_D, /* only in three dimensions */
    AXIS_H,
    AXIS_W,
    AXES
};

struct tensor {
    uint32_t channels, size[AXES];
    struct span layout;
};

/* As the forward pass has it, from `x` to `y`, whatever the direction. Spans lie in the key. */
struct problem {
    unsigned dimensions; /* 2 or 3 */
    char direction;      /* 'F', 'B' for data or 'W' for weights */
    struct tensor x, y;
    uint32_t batch, bias, groups;
    uint32_t filter[AXES], pad[AXES], stride[AXES], dilation[AXES];
    struct span filter_layout, type;
    struct span extra; /* what a newer MIOpen has added, as "_cxTF32" */
};

/* Both are false for any other key, such as a fusion's or a batch normalization's. */
bool problem_from_find_key(struct span key, struct problem *problem);

/* Such a key lacks one tensor's size, which becomes the smallest that fits. */
bool problem_from_perf_key(struct span key, struct problem *problem);

/* Appends the key of its tuned parameters. Several problems can share one. */
void problem_perf_key(const struct problem *problem, struct buffer *out);

/* Appends "fwd fp32 NCHW 2x16x30x40 -> 2x24x15x20 filter 3x3 pad 1x1 stride 2x2". */
void problem_shape(const struct problem *problem, struct buffer *out);

/* Appends the MIOpenDriver command that runs it. False, with nothing appended, if none is known. */
bool problem_driver(const struct problem *problem, struct buffer *out);
