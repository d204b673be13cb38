/* This machine's GPUs, as the kernel's KFD driver describes them in sysfs. */
#pragma once

#define KFD_TOPOLOGY "/sys/class/kfd/kfd/topology/nodes"

/* The count that MIOpen puts in file names for the first GPU of `arch`, or 0 if there is none. */
unsigned kfd_cu_count(const char *topology, const char *arch);
