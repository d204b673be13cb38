#include "base/serial_list.h"

#include <stdlib.h>

static union serial_list_slot slot_at(const struct serial_list *list, uint32_t index)
{
    return list->count == 1 ? list->only : list->slots[index];
}

static bool is_gap(union serial_list_slot slot)
{
    return slot.gap & 1;
}

static uint64_t serial_of(union serial_list_slot slot)
{
    return is_gap(slot) ? slot.gap >> 1 : *(const uint64_t *)slot.item;
}

static uint32_t first_above(const struct serial_list *list, uint64_t serial)
{
    uint32_t low = 0;
    uint32_t high = list->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (serial_of(slot_at(list, middle)) > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool serial_list_add(struct serial_list *list, void *item, struct error *err)
{
    union serial_list_slot slot = {0};
    slot.item = item;
    if (list->count == 0) {
        *list = (struct serial_list){.only = slot, .count = 1};
        return true;
    }
    /* The capacity is at least the next power of two, so it needs no field. */
    if ((list->count & (list->count - 1)) == 0) {
        union serial_list_slot first = slot_at(list, 0);
        union serial_list_slot *slots = reallocarray(list->count == 1 ? NULL : list->slots,
                                                     2 * (size_t)list->count, sizeof *slots);
        if (!slots)
            return fail_memory(err);
        slots[0] = first;
        list->slots = slots;
    }
    list->slots[list->count++] = slot;
    return true;
}

static void close_gaps(struct serial_list *list)
{
    union serial_list_slot *slots = list->slots;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list->count; i++)
        if (!is_gap(slots[i]))
            slots[kept++] = slots[i];
    list->count = kept;
    list->gaps = 0;
    if (kept > 1)
        return;
    list->only = kept ? slots[0] : (union serial_list_slot){0};
    free(slots);
}

void serial_list_remove(struct serial_list *list, const void *item)
{
    uint64_t serial = *(const uint64_t *)item;
    uint32_t end = first_above(list, serial);
    if (end == 0 || is_gap(slot_at(list, end - 1)) || slot_at(list, end - 1).item != item)
        return;
    if (list->count == 1) {
        *list = (struct serial_list){0};
        return;
    }
    list->slots[end - 1].gap = serial << 1 | 1;
    if (++list->gaps > list->count / 2)
        close_gaps(list);
}

struct serial_list_walk serial_list_walk_after(const struct serial_list *list, uint64_t serial)
{
    return (struct serial_list_walk){list, serial ? first_above(list, serial) : 0};
}

void *serial_list_next(struct serial_list_walk *walk)
{
    while (walk->next < walk->list->count) {
        union serial_list_slot slot = slot_at(walk->list, walk->next++);
        if (!is_gap(slot))
            return slot.item;
    }
    return NULL;
}

void *serial_list_after(const struct serial_list *list, uint64_t serial)
{
    struct serial_list_walk walk = serial_list_walk_after(list, serial);
    return serial_list_next(&walk);
}

void serial_list_free(struct serial_list *list)
{
    if (list->count > 1)
        free(list->slots);
    *list = (struct serial_list){0};
}
