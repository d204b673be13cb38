/*
 * A directory's members in order of arrival, so that a listing can go on from where it stopped
 * however the directory changed meanwhile. Each item starts with a uint64_t serial number, which
 * is higher than that of any item added before it. The items stay the caller's. Zeroed is empty.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A removed item leaves its serial number, tagged with the bit that no pointer has. */
union serial_list_slot {
    uint64_t gap;
    void *item;
};

struct serial_list {
    union {
        union serial_list_slot *slots;
        union serial_list_slot only; /* while the count is 1, as it is for most */
    };
    uint32_t count; /* gaps included */
    uint32_t gaps;
};

bool serial_list_add(struct serial_list *list, void *item, struct error *err);

/* Does nothing if the item is not there. */
void serial_list_remove(struct serial_list *list, const void *item);

/* The first item whose serial number is above `serial`, or NULL. */
void *serial_list_after(const struct serial_list *list, uint64_t serial);

/* Faster than serial_list_after for many items in a row. The list must not change meanwhile. */
struct serial_list_walk {
    const struct serial_list *list;
    uint32_t next;
};

struct serial_list_walk serial_list_walk_after(const struct serial_list *list, uint64_t serial);
void *serial_list_next(struct serial_list_walk *walk);

void serial_list_free(struct serial_list *list);
