/*
 * A directory's members in order of arrival, so that a listing can go on from where it stopped
 * however the directory changed meanwhile. Each item starts with a uint64_t serial number, which
 * is higher than that of any item added before it. The items stay the caller's. Zeroed is empty.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct roster {
    union roster_slot *slots;
    uint32_t count; /* gaps included */
    uint32_t gaps;
};

bool roster_add(struct roster *roster, void *item, struct error *err);

/* Does nothing if the item is not there. */
void roster_remove(struct roster *roster, const void *item);

/* The first item whose serial number is above `serial`, or NULL. */
void *roster_after(const struct roster *roster, uint64_t serial);

/* Faster than roster_after for many items in a row. The roster must not change meanwhile. */
struct roster_walk {
    const struct roster *roster;
    uint32_t next;
};

struct roster_walk roster_walk_after(const struct roster *roster, uint64_t serial);
void *roster_next(struct roster_walk *walk);

void roster_free(struct roster *roster);
