/*
 * Warns of a write that replaces a kernel with one that MIOpen cannot load or launch. Both
 * functions do I/O, under the rules of catalog/content.h.
 */
#pragma once

#include "catalog/row.h"

struct vetting {
    struct catalog *catalog;
    struct entry *entry;
    struct content *original; /* NULL if nothing is replaced */
};

/* Before the write, which may delete what it replaces. It takes a reference to `entry`. */
struct vetting vetting_begin(struct catalog *catalog, struct entry *entry);
void vetting_free(struct vetting *vetting);

/* After the write. */
void vetting_report(const struct vetting *vetting);
