#include "base/roster.h"

#include <stdlib.h>

/* A removed item leaves its serial number, tagged with the bit that no pointer has. */
union roster_slot {
    uint64_t gap;
    void *item;
};

static bool is_gap(union roster_slot slot)
{
    return slot.gap & 1;
}

static uint64_t serial_of(union roster_slot slot)
{
    return is_gap(slot) ? slot.gap >> 1 : *(const uint64_t *)slot.item;
}

static uint32_t first_above(const struct roster *roster, uint64_t serial)
{
    uint32_t low = 0;
    uint32_t high = roster->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (serial_of(roster->slots[middle]) > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool roster_add(struct roster *roster, void *item, struct error *err)
{
    /* The capacity is at least the next power of two, so it needs no field. */
    if ((roster->count & (roster->count - 1)) == 0) {
        size_t capacity = roster->count ? 2 * (size_t)roster->count : 1;
        union roster_slot *slots = reallocarray(roster->slots, capacity, sizeof *slots);
        if (!slots)
            return fail_memory(err);
        roster->slots = slots;
    }
    roster->slots[roster->count] = (union roster_slot){0};
    roster->slots[roster->count++].item = item;
    return true;
}

static void close_gaps(struct roster *roster)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < roster->count; i++)
        if (!is_gap(roster->slots[i]))
            roster->slots[kept++] = roster->slots[i];
    roster->count = kept;
    roster->gaps = 0;
    if (kept == 0)
        roster_free(roster);
}

void roster_remove(struct roster *roster, const void *item)
{
    uint64_t serial = *(const uint64_t *)item;
    uint32_t end = first_above(roster, serial);
    if (end == 0 || is_gap(roster->slots[end - 1]) || roster->slots[end - 1].item != item)
        return;
    roster->slots[end - 1].gap = serial << 1 | 1;
    if (++roster->gaps > roster->count / 2)
        close_gaps(roster);
}

struct roster_walk roster_walk_after(const struct roster *roster, uint64_t serial)
{
    return (struct roster_walk){roster, serial ? first_above(roster, serial) : 0};
}

void *roster_next(struct roster_walk *walk)
{
    while (walk->next < walk->roster->count) {
        union roster_slot slot = walk->roster->slots[walk->next++];
        if (!is_gap(slot))
            return slot.item;
    }
    return NULL;
}

void *roster_after(const struct roster *roster, uint64_t serial)
{
    struct roster_walk walk = roster_walk_after(roster, serial);
    return roster_next(&walk);
}

void roster_free(struct roster *roster)
{
    free(roster->slots);
    *roster = (struct roster){0};
}
