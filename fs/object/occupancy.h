/* How many waves of a kernel fit on one SIMD at a time, worked out as LLVM 19 does. No state. */
#pragma once

#include "object/descriptor.h"

struct gpu_shape {
    unsigned generation;
    unsigned waves;          /* on each SIMD, at most */
    unsigned vgprs, granule; /* on each SIMD, and in each allocation, for waves of 64 */
    unsigned lds;            /* KiB on each CU */
    bool unified;            /* its AGPRs come out of the same registers */
};

/* NULL for a processor whose figures are not known here. */
const struct gpu_shape *gpu_shape(struct gpu_name gpu);

/* Sets the point's occupancy, and its `limit`: "VGPRs", "SGPRs", "LDS", "workgroup" or "hardware".
 */
void occupancy_find(const struct gpu_shape *shape, const struct descriptor_fields *fields,
                    struct entry_point *point);
