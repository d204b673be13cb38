#include "base/vector.h"

#include <stdlib.h>
#include <string.h>

bool vector_add(struct vector *vector, void *item, struct error *err)
{
    if (vector->count == vector->capacity) {
        size_t capacity = vector->capacity ? 2 * vector->capacity : 8;
        void **items = reallocarray(vector->items, capacity, sizeof *items);
        if (!items)
            return fail_memory(err);
        vector->items = items;
        vector->capacity = capacity;
    }
    vector->items[vector->count++] = item;
    return true;
}

bool vector_adopt(struct vector *vector, void *item, struct error *err)
{
    if (allocated(item, err) && vector_add(vector, item, err))
        return true;
    free(item);
    return false;
}

struct order {
    int (*compare)(const void *a, const void *b);
};

static int compare_slots(const void *a, const void *b, void *order)
{
    return ((struct order *)order)->compare(*(void *const *)a, *(void *const *)b);
}

void vector_sort(struct vector *vector, int (*compare)(const void *a, const void *b))
{
    if (vector->count > 1)
        qsort_r(vector->items, vector->count, sizeof(void *), compare_slots,
                &(struct order){compare});
}

int vector_text_order(const void *a, const void *b)
{
    return strcmp(a, b);
}

void vector_drop_repeats(struct vector *vector)
{
    size_t kept = 0;
    for (size_t i = 0; i < vector->count; i++)
        if (!kept || vector->items[kept - 1] != vector->items[i])
            vector->items[kept++] = vector->items[i];
    vector->count = kept;
}

size_t vector_lower_bound(const struct vector *vector, const void *key,
                          int (*compare)(const void *item, const void *key))
{
    size_t low = 0;
    for (size_t high = vector->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare(vector->items[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void vector_free(struct vector *vector)
{
    free(vector->items);
    *vector = (struct vector){0};
}

void vector_free_items(struct vector *vector)
{
    for (size_t i = 0; i < vector->count; i++)
        free(vector->items[i]);
    vector_free(vector);
}
