/* A direct 2D convolution of one image with one filter: a work-item for each output pixel. */
#include "common.h"

SAMPLE_KERNEL naive_conv(__global const float *image, __global const float *filter,
                         __global float *out, uint channels, uint height, uint width, uint taps)
{
    const uint out_width = width - taps + 1;
    const uint y = GLOBAL_ID() / out_width;
    const uint x = GLOBAL_ID() % out_width;
    if (y + taps > height)
        return;

    float sum = 0.0f;
    for (uint c = 0; c < channels; c++)
        for (uint r = 0; r < taps; r++)
            for (uint s = 0; s < taps; s++)
                sum +=
                    image[(c * height + y + r) * width + x + s] * filter[(c * taps + r) * taps + s];
    out[GLOBAL_ID()] = sum * VARIANT_SCALE;
}
