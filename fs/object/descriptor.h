/* A kernel descriptor: what the GPU reads to launch an entry point. No state. */
#pragma once

#include "object/metadata.h"

#define DESCRIPTOR_SIZE 64
#define DESCRIPTOR_V2_SIZE 256 /* amd_kernel_code_t, which the code follows */

/* In both, a signed 64-bit distance from the descriptor to the code is at this offset. */
#define DESCRIPTOR_ENTRY 16

/* Its fields, decoded as far as that needs no processor. */
struct descriptor_fields {
    int64_t entry;
    uint32_t lds, scratch, kernarg;
    unsigned vgpr_blocks, sgpr_blocks, user_sgprs;
    unsigned accum_offset; /* where the AGPRs start, on a GPU that has them among the VGPRs */
    unsigned vgprs, sgprs; /* only in version 2 */
    bool wave32, wgp_mode; /* from gfx10 */
};

/* False if `bytes` are too few. */
bool descriptor_decode(struct span bytes, bool is_v2, struct descriptor_fields *fields);

void descriptor_clear_sgprs(char bytes[static DESCRIPTOR_SIZE]);

/* Fills in the figures that `point` lacks. `fields` is NULL if it has no descriptor. */
void descriptor_complete(const struct descriptor_fields *fields, struct gpu_name gpu,
                         struct entry_point *point);
