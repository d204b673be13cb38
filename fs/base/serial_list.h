/*
 * A directory's members in order of arrival, so that a listing can go on from where it stopped
 * however the directory changed meanwhile. Each item starts with a uint64_t serial number, which
 * is higher than that of any item added before it. The items stay the caller's. Zeroed is empty.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A removed item leaves its serial number, tagged with the bit that no pointer has. */
union roster_slot {
    uint64_t gap;
    void *item;
};

struct roster {
    union {
        union roster_slot *slots;
        union roster_slot only; /* while the count is 1, as it is for most */
    };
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
