/*
 * What a code object says of its target and its entry points. The bytes are untrusted. Callable
 * from any thread. Errors name the cause, but no file.
 */
#pragma once

#include "base/vector.h"
#include "object/object.h"

#include <stdint.h>

/* From AMD's ABI. */
#define DESCRIPTOR_SUFFIX ".kd"
#define METADATA_OWNER "AMDGPU"
#define METADATA_NOTE 32

enum resource {
    RESOURCE_VGPRS, /* as the metadata counts them: from gfx90a, with the AGPRs */
    RESOURCE_AGPRS,
    RESOURCE_SGPRS,
    RESOURCE_LDS,     /* bytes for each workgroup */
    RESOURCE_SCRATCH, /* bytes for each work-item */
    RESOURCE_VGPR_SPILLS,
    RESOURCE_SGPR_SPILLS,
    RESOURCE_WAVEFRONT,       /* work-items */
    RESOURCE_WORKGROUP,       /* work-items at most */
    RESOURCE_KERNARG,         /* bytes */
    RESOURCE_ARCH_VGPRS,      /* without the AGPRs */
    RESOURCE_ALLOCATED_VGPRS, /* what the descriptor asks for, with them */
    RESOURCE_OCCUPANCY,       /* waves on each SIMD; see object/occupancy.h */
    RESOURCES
};

/* The object does not state this figure. Hand-written assembly often states no spills. */
#define RESOURCE_UNKNOWN INT64_C(-1)

/* The offsets, sizes and kinds of the arguments that a caller passes. */
struct signature {
    bool known; /* only from MessagePack metadata */
    uint32_t count;
    uint64_t digest;
};

/* Where an entry point contradicts itself, as after an edit of only one of two places. */
enum conflict {
    CONFLICT_NAME,      /* .symbol is not .name with DESCRIPTOR_SUFFIX */
    CONFLICT_LDS,       /* between the metadata and the descriptor, */
    CONFLICT_SCRATCH,   /* likewise */
    CONFLICT_VGPRS,     /* the metadata counts more than the descriptor allocates */
    CONFLICT_TOO_LARGE, /* not one workgroup fits */
    CONFLICTS
};

struct entry_point {
    int64_t resources[RESOURCES];
    const char *limit; /* what limits its occupancy, or NULL */
    struct signature signature;
    bool has_descriptor;
    bool conflicts[CONFLICTS];
    uint64_t address, size; /* of its code; the size is 0 if it is unknown */
    char name[]; /* its symbol without ".kd", as a profiler shows it; any bytes but NUL */
};

struct metadata {
    char target[64];  /* the target ID, "gfx90a:sramecc+:xnack-"; empty if unknown */
    unsigned version; /* of the code object, 2 and up; 0 if unknown */
    bool bundled;     /* it came out of an offload bundle */
    bool linked;
    bool has_sections;          /* without them, no descriptor is found */
    bool has_note;              /* of metadata */
    struct vector entry_points; /* `struct entry_point`, in the object's order */
};

#define AUTO_METADATA AUTO(metadata_free)

/*
 * Fills the zeroed `metadata`, which the caller frees, after a failure too. Of a bundle it reads
 * the code for `arch`. Where the metadata is silent, entry points come from the symbols, and their
 * figures from the descriptors. ENOEXEC for what is no code object, else EIO.
 */
bool metadata_read(struct span object, const char *arch, struct metadata *metadata,
                   struct error *err);

/* Only the target and the version, for which the ELF header is enough. False if it names none. */
bool metadata_read_header(struct span head, struct metadata *metadata);

void metadata_free(struct metadata *metadata);

/* The largest figure among the entry points, of occupancy the smallest, or RESOURCE_UNKNOWN. */
int64_t metadata_most(const struct metadata *metadata, enum resource resource);

/* By name, for vector_sort. */
int entry_point_order(const void *left, const void *right);
