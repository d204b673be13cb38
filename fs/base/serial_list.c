#include "base/serial_list.h"

#include <stdlib.h>

static union roster_slot slot_at(const struct roster *roster, uint32_t index)
{
    return roster->count == 1 ? roster->only : roster->slots[index];
}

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
        if (serial_of(slot_at(roster, middle)) > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool roster_add(struct roster *roster, void *item, struct error *err)
{
    union roster_slot slot = {0};
    slot.item = item;
    if (roster->count == 0) {
        *roster = (struct roster){.only = slot, .count = 1};
        return true;
    }
    /* The capacity is at least the next power of two, so it needs no field. */
    if ((roster->count & (roster->count - 1)) == 0) {
        union roster_slot first = slot_at(roster, 0);
        union roster_slot *slots = reallocarray(roster->count == 1 ? NULL : roster->slots,
                                                2 * (size_t)roster->count, sizeof *slots);
        if (!slots)
            return fail_memory(err);
        slots[0] = first;
        roster->slots = slots;
    }
    roster->slots[roster->count++] = slot;
    return true;
}

static void close_gaps(struct roster *roster)
{
    union roster_slot *slots = roster->slots;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < roster->count; i++)
        if (!is_gap(slots[i]))
            slots[kept++] = slots[i];
    roster->count = kept;
    roster->gaps = 0;
    if (kept > 1)
        return;
    roster->only = kept ? slots[0] : (union roster_slot){0};
    free(slots);
}

void roster_remove(struct roster *roster, const void *item)
{
    uint64_t serial = *(const uint64_t *)item;
    uint32_t end = first_above(roster, serial);
    if (end == 0 || is_gap(slot_at(roster, end - 1)) || slot_at(roster, end - 1).item != item)
        return;
    if (roster->count == 1) {
        *roster = (struct roster){0};
        return;
    }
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
        union roster_slot slot = slot_at(walk->roster, walk->next++);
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
    if (roster->count > 1)
        free(roster->slots);
    *roster = (struct roster){0};
}
