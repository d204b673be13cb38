/* Keeps more values alive than it has registers for, so its metadata shows spills, scratch, LDS. */
#include "common.h"

#define LIVE_VALUES 96

__attribute__((amdgpu_num_vgpr(24))) SAMPLE_KERNEL spill(__global volatile float *data)
{
    __local float shared[GROUP_SIZE];
    float live[LIVE_VALUES];

#pragma unroll
    for (uint i = 0; i < LIVE_VALUES; i++)
        live[i] = data[GLOBAL_ID() * LIVE_VALUES + i];
    shared[LOCAL_ID()] = live[0] * VARIANT_SCALE;
    LDS_BARRIER();
    const float neighbour = shared[(LOCAL_ID() + 1) % GROUP_SIZE];
#pragma unroll
    for (uint i = 0; i < LIVE_VALUES; i++)
        data[GLOBAL_ID() * LIVE_VALUES + i] = live[LIVE_VALUES - 1 - i] + neighbour;
}
