/* A code object's figures as `ls -l` and `info` show them. For one thread. */
#pragma once

#include "kdb/cli/files.h"
#include "kdb/cli/grid.h"
#include "kdb/cli/json.h"
#include "object/metadata.h"

/* Titles for the first RESOURCE_COLUMNS figures, for an array of `struct column`. */
#define RESOURCE_COLUMNS (RESOURCE_SGPR_SPILLS + 1)
// clang-format off
#define RESOURCE_TITLES {"VGPRS", true}, {"AGPRS", true}, {"SGPRS", true}, {"LDS", true}, \
    {"SCRATCH", true}, {"VSPILLS", true}, {"SSPILLS", true}
// clang-format on

/* Adds the first `count` figures as cells: "-" if unknown, spills in red, VGPRs without AGPRs. */
void resources_add_cells(struct grid *grid, const int64_t *resources, size_t count);

/* Its name in JSON. */
const char *resources_key(enum resource resource);

/* Adds every figure as a member: null if unknown. */
void resources_put(json_t **object, const int64_t *resources);

/* A new object with the file's path, arch, key, state and store. */
json_t *resources_file_json(const struct tree_file *file);
