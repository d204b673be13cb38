/*
 * What a code object says of its target and its entry points. The bytes are untrusted. Callable
 * from any thread. Errors name the cause, but no file.
 */
#pragma once

#include "base/vector.h"
#include "object/object.h"

#include <stdint.h>

enum resource {
    RESOURCE_VGPRS,
    RESOURCE_AGPRS,
    RESOURCE_SGPRS,
    RESOURCE_LDS,     /* bytes for each workgroup */
    RESOURCE_SCRATCH, /* bytes for each work-item */
    RESOURCE_VGPR_SPILLS,
    RESOURCE_SGPR_SPILLS,
    RESOURCE_WAVEFRONT, /* work-items */
    RESOURCE_WORKGROUP, /* work-items at most */
    RESOURCE_KERNARG,   /* bytes */
    RESOURCES
};

/* The object does not state this figure. Hand-written assembly often states no spills. */
#define RESOURCE_UNKNOWN INT64_C(-1)

struct entry_point {
    int64_t resources[RESOURCES];
    char name[]; /* its symbol without ".kd", as a profiler shows it; any bytes but NUL */
};

struct metadata {
    char target[64];            /* the target ID, "gfx90a:sramecc+:xnack-"; empty if unknown */
    unsigned version;           /* of the code object, 2 and up; 0 if unknown */
    bool bundled;               /* it came out of an offload bundle */
    struct vector entry_points; /* `struct entry_point`, in the object's order */
};

#define AUTO_METADATA AUTO(metadata_free)

/*
 * Fills the zeroed `metadata`, which the caller frees, after a failure too. Of a bundle it reads
 * the code for `arch`. Without MessagePack metadata, as in version 2, the entry points come from
 * the symbols, and their resources are unknown. ENOEXEC for what is no code object, else EIO.
 */
bool metadata_read(struct span object, const char *arch, struct metadata *metadata,
                   struct error *err);
void metadata_free(struct metadata *metadata);

/* The largest figure among the entry points, or RESOURCE_UNKNOWN. */
int64_t metadata_most(const struct metadata *metadata, enum resource resource);
