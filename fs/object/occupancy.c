#include "object/occupancy.h"

#include <fnmatch.h>

#define WORKGROUP_MAX 1024

const struct gpu_shape *gpu_shape(struct gpu_name gpu)
{
    static const struct {
        const char *pattern;
        struct gpu_shape shape;
    } shapes[] = {
        {"gfx6??", {6, 10, 256, 4, 32, false}},
        {"gfx7??", {7, 10, 256, 4, 64, false}},
        {"gfx8??", {8, 10, 256, 4, 64, false}},
        {"gfx@(90a|94?|9-4-generic)", {9, 8, 512, 8, 64, true}},
        {"gfx950", {9, 8, 512, 8, 160, true}},
        {"gfx@(90?|9-generic)", {9, 10, 256, 4, 64, false}},
        {"gfx@(101?|10-1-generic)", {10, 20, 512, 4, 64, false}},
        {"gfx@(103?|10-3-generic)", {10, 16, 512, 8, 64, false}},
        {"gfx@(110[01]|1151)", {11, 16, 768, 12, 64, false}},
        {"gfx@(110[23]|115[023]|11-generic)", {11, 16, 512, 8, 64, false}},
        {"gfx120[01]", {12, 16, 768, 12, 64, false}},
        {"gfx12-generic", {12, 16, 512, 8, 64, false}},
    };
    /* Objects have thousands of entry points, all for one processor. */
    static _Thread_local struct gpu_name last;
    static _Thread_local const struct gpu_shape *found;
    if (strcmp(last.text, gpu.text) == 0)
        return found;
    last = gpu;
    found = NULL;
    for (size_t i = 0; i < COUNT_OF(shapes) && !found; i++)
        found = fnmatch(shapes[i].pattern, gpu.text, FNM_EXTMATCH) == 0 ? &shapes[i].shape : NULL;
    return found;
}

static int64_t divide_up(int64_t number, int64_t divisor)
{
    return (number + divisor - 1) / divisor;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t by_sgprs(const struct gpu_shape *shape, int64_t sgprs)
{
    if (shape->generation >= 10)
        return shape->waves;
    if (shape->generation >= 8)
        return sgprs <= 80 ? 10 : sgprs <= 88 ? 9 : sgprs <= 100 ? 8 : 7;
    return sgprs <= 48 ? 10 : sgprs <= 80 ? 10 - divide_up(sgprs - 48, 8) : 5;
}

/* A workgroup's waves share a CU, or from gfx10 a pair of them, and one of its barriers. */
static int64_t by_workgroups(const struct gpu_shape *shape, const struct descriptor_fields *fields,
                             int64_t size, uint32_t lds)
{
    bool is_rdna = shape->generation >= 10;
    int64_t pair = is_rdna && fields->wgp_mode ? 2 : 1, simds = is_rdna ? 2 * pair : 4;
    int64_t waves = divide_up(size > 0 ? size : WORKGROUP_MAX, is_rdna && fields->wave32 ? 32 : 64);
    int64_t groups = shape->waves * simds / waves;
    if (waves > 1)
        groups = least(groups, 16 * pair);
    if (lds)
        groups = least(groups, pair * shape->lds * 1024 / lds);
    return divide_up(groups * waves, simds);
}

void occupancy_find(const struct gpu_shape *shape, const struct descriptor_fields *fields,
                    struct entry_point *point)
{
    int64_t *figures = point->resources;
    int64_t scale = shape->generation >= 10 && fields->wave32 ? 2 : 1;
    int64_t granules = divide_up(figures[RESOURCE_ALLOCATED_VGPRS], shape->granule * scale);
    const struct {
        const char *name;
        int64_t waves;
    } limits[] = {
        {"hardware", shape->waves},
        {"VGPRs", shape->vgprs / shape->granule / granules},
        {"SGPRs", by_sgprs(shape, figures[RESOURCE_SGPRS])},
        {"workgroup", by_workgroups(shape, fields, figures[RESOURCE_WORKGROUP], 0)},
        {"LDS", by_workgroups(shape, fields, figures[RESOURCE_WORKGROUP], fields->lds)},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (i == 0 || limits[i].waves < figures[RESOURCE_OCCUPANCY]) {
            figures[RESOURCE_OCCUPANCY] = limits[i].waves;
            point->limit = limits[i].name;
        }
    }
}
