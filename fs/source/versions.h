/*
 * Which directory a path stands for: itself, or one of MIOpen's version directories inside it.
 * The choice holds until those come or go. One thread at a time.
 */
#pragma once

#include "source/folder.h"

/* Set up `top` as a folder, and zero the rest. */
struct versions {
    struct folder top;
    struct folder chosen; /* its path is NULL while `top` itself is meant */
    struct vector known;  /* the version directories at the last choice */
    bool had_system_store;
    unsigned generation; /* that of `top` when the choice was last checked */
    bool started;
};

void versions_free(struct versions *versions);

/* Refreshes the folders, and sets `*moved` if another directory is meant from now on. */
bool versions_refresh(struct versions *versions, bool *moved, struct error *err);

static inline const struct folder *versions_folder(const struct versions *versions)
{
    return versions->chosen.path ? &versions->chosen : &versions->top;
}
