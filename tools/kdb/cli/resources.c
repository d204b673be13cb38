#include "kdb/cli/resources.h"

static const char *const keys[RESOURCES] = {
    [RESOURCE_VGPRS] = "vgprs",
    [RESOURCE_AGPRS] = "agprs",
    [RESOURCE_SGPRS] = "sgprs",
    [RESOURCE_LDS] = "lds",
    [RESOURCE_SCRATCH] = "scratch",
    [RESOURCE_VGPR_SPILLS] = "vgpr_spills",
    [RESOURCE_SGPR_SPILLS] = "sgpr_spills",
    [RESOURCE_WAVEFRONT] = "wavefront_size",
    [RESOURCE_WORKGROUP] = "max_workgroup_size",
    [RESOURCE_KERNARG] = "kernarg_size",
    [RESOURCE_ARCH_VGPRS] = "arch_vgprs",
    [RESOURCE_ALLOCATED_VGPRS] = "allocated_vgprs",
    [RESOURCE_OCCUPANCY] = "occupancy",
};

void resources_add_cells(struct grid *grid, const int64_t *resources, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool spilt = (i == RESOURCE_VGPR_SPILLS || i == RESOURCE_SGPR_SPILLS) && resources[i] > 0;
        int64_t figure = resources[i == RESOURCE_VGPRS ? RESOURCE_ARCH_VGPRS : i];
        if (figure == RESOURCE_UNKNOWN)
            grid_text(grid, COLOUR_DIM, span_of("-"));
        else
            grid_number(grid, spilt ? COLOUR_RED : COLOUR_NONE, (uint64_t)figure);
    }
}

const char *resources_key(enum resource resource)
{
    return keys[resource];
}

void resources_put(json_t **object, const int64_t *resources)
{
    for (size_t i = 0; i < RESOURCES; i++)
        json_put(object, keys[i],
                 resources[i] == RESOURCE_UNKNOWN ? json_null() : json_integer(resources[i]));
}

json_t *resources_file_json(const struct tree_file *file)
{
    json_t *object = json_object();
    json_put_string(&object, "path", file->path);
    json_put_string(&object, "arch", file->arch);
    json_put_text(&object, "name", file->name);
    json_put_text(&object, "args", file->args);
    json_put_string(&object, "state",
                    file->kernel ? row_state_name(kernel_state(file->kernel)) : NULL);
    json_put_string(&object, "store", file->kernel ? kernel_origin(file->kernel).path : NULL);
    return object;
}
