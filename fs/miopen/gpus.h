/* The GPUs as a job's MIOpen sees them, going by sysfs and the environment. No state. */
#pragma once

#include "miopen/target.h"

#define KFD_TOPOLOGY "/sys/class/kfd/kfd/topology/nodes"
#define GPUS_MAX 16

struct gpu {
    /* With "_xnack" in that mode. target_format gives the name of its .kdb and .ukdb files. */
    struct target target;
    bool xnack;
    char hardware[ARCH_SIZE]; /* its real processor; empty without KFD */
};

struct gpus {
    struct gpu list[GPUS_MAX]; /* in HIP's order, and each kind once */
    size_t count;
    size_t hidden;  /* GPUs that a variable hides */
    unsigned fixed; /* MIOPEN_DEVICE_CU, or 0 */
};

/* Without KFD there is one GPU if a variable names its arch, and else none. */
struct gpus gpus_find(const char *topology);

/* The count in the file names of `arch`, in either xnack mode. 0 if it is unknown. */
unsigned gpus_cu_count(const struct gpus *gpus, const char *arch);
