/* Transposes a batch of 16x16 matrices through LDS: a workgroup for each matrix. */
#include "common.h"

#define SIDE 16

SAMPLE_KERNEL batched_transpose(__global const float *in, __global float *out)
{
    /* The extra column spreads a column's elements over the LDS banks. */
    __local float tile[SIDE][SIDE + 1];
    const uint row = LOCAL_ID() / SIDE;
    const uint column = LOCAL_ID() % SIDE;

    tile[row][column] = in[GLOBAL_ID()];
    LDS_BARRIER();
    out[GLOBAL_ID()] = tile[column][row] * VARIANT_SCALE;
}
