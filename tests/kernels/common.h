/* What the sample kernels share. They are built without ROCm's device libraries. */
#ifndef SAMPLE_COMMON_H
#define SAMPLE_COMMON_H

/* -DVARIANT=N changes one 32-bit literal, so variants differ in their bytes but not in size. */
#ifndef VARIANT
#define VARIANT 0
#endif
#define VARIANT_SCALE (1.125f + VARIANT * 0x1p-16f)

#define GROUP_SIZE 256
#define SAMPLE_KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void

#define LOCAL_ID() __builtin_amdgcn_workitem_id_x()
#define GROUP_ID() __builtin_amdgcn_workgroup_id_x()
#define GLOBAL_ID() (GROUP_ID() * GROUP_SIZE + LOCAL_ID())

#define LDS_BARRIER()                                                                              \
    do {                                                                                           \
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");                                     \
        __builtin_amdgcn_s_barrier();                                                              \
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");                                     \
    } while (0)

#endif
