#include "object/descriptor.h"

#include "base/cursor.h"
#include "object/occupancy.h"

static uint32_t number_at(struct span bytes, size_t offset, size_t width)
{
    struct cursor cursor = cursor_at(bytes, offset);
    return (uint32_t)cursor_number(&cursor, width);
}

/* The offsets and bits are those of LLVM's "User Guide for AMDGPU Backend". */
bool descriptor_decode(struct span bytes, bool is_v2, struct descriptor_fields *fields)
{
    struct cursor entry = cursor_at(bytes, DESCRIPTOR_ENTRY);
    uint32_t rsrc1 = number_at(bytes, 48, 4), rsrc2 = number_at(bytes, 52, 4);
    *fields = (struct descriptor_fields){
        .entry = (int64_t)cursor_number(&entry, 8),
        .lds = number_at(bytes, is_v2 ? 64 : 0, 4),
        .scratch = number_at(bytes, is_v2 ? 60 : 4, 4),
        .kernarg = number_at(bytes, is_v2 ? 72 : 8, 4),
        .vgpr_blocks = (rsrc1 & 0x3f) + 1,
        .sgpr_blocks = (rsrc1 >> 6 & 0xf) + 1,
        .user_sgprs = rsrc2 >> 1 & 0x1f,
        .accum_offset = is_v2 ? 0 : ((number_at(bytes, 44, 4) & 0x3f) + 1) * 4,
        .sgprs = is_v2 ? number_at(bytes, 84, 2) : 0,
        .vgprs = is_v2 ? number_at(bytes, 86, 2) : 0,
        .wave32 = number_at(bytes, 56, 2) >> 10 & 1,
        .wgp_mode = rsrc1 >> 29 & 1,
    };
    return bytes.size >= (is_v2 ? DESCRIPTOR_V2_SIZE : DESCRIPTOR_SIZE);
}

void descriptor_clear_sgprs(char bytes[static DESCRIPTOR_SIZE])
{
    bytes[48] &= 0x3f;
    bytes[49] &= ~0x03;
}

static void offer(struct entry_point *point, enum resource resource, int64_t figure)
{
    if (point->resources[resource] == RESOURCE_UNKNOWN)
        point->resources[resource] = figure;
}

static void take_registers(const struct descriptor_fields *fields, const struct gpu_shape *shape,
                           struct entry_point *point)
{
    bool wide_blocks = shape->unified || (shape->generation >= 10 && fields->wave32);
    int64_t allocated = (int64_t)fields->vgpr_blocks * (wide_blocks ? 8 : 4);
    offer(point, RESOURCE_ALLOCATED_VGPRS, allocated);
    offer(point, RESOURCE_VGPRS, allocated);
    if (shape->generation < 10) /* Later GPUs give every wave all SGPRs. */
        offer(point, RESOURCE_SGPRS, (int64_t)fields->sgpr_blocks * 8);
    int64_t beyond = point->resources[RESOURCE_VGPRS] - fields->accum_offset;
    if (shape->unified && fields->accum_offset)
        offer(point, RESOURCE_AGPRS, beyond > 0 ? beyond : 0);
}

void descriptor_complete(const struct descriptor_fields *fields, struct gpu_name gpu,
                         struct entry_point *point)
{
    const struct gpu_shape *shape = gpu_shape(gpu);
    const int64_t *figures = point->resources;
    if (fields) {
        offer(point, RESOURCE_LDS, fields->lds);
        offer(point, RESOURCE_SCRATCH, fields->scratch);
        offer(point, RESOURCE_KERNARG, fields->kernarg ? fields->kernarg : RESOURCE_UNKNOWN);
        offer(point, RESOURCE_VGPRS, fields->vgprs ? fields->vgprs : RESOURCE_UNKNOWN);
        offer(point, RESOURCE_SGPRS, fields->sgprs ? fields->sgprs : RESOURCE_UNKNOWN);
        offer(point, RESOURCE_WAVEFRONT, fields->wave32 ? 32 : 64);
        point->conflicts[CONFLICT_LDS] = figures[RESOURCE_LDS] != fields->lds;
        point->conflicts[CONFLICT_SCRATCH] = figures[RESOURCE_SCRATCH] != fields->scratch;
    }
    if (fields && shape) {
        take_registers(fields, shape, point);
        occupancy_find(shape, fields, point);
        point->conflicts[CONFLICT_VGPRS] =
            figures[RESOURCE_VGPRS] > figures[RESOURCE_ALLOCATED_VGPRS];
        point->conflicts[CONFLICT_TOO_LARGE] = figures[RESOURCE_OCCUPANCY] == 0;
    }
    int64_t agprs = shape && shape->unified ? figures[RESOURCE_AGPRS] : 0;
    offer(point, RESOURCE_ARCH_VGPRS,
          figures[RESOURCE_VGPRS] - (agprs > 0 && agprs <= figures[RESOURCE_VGPRS] ? agprs : 0));
}
