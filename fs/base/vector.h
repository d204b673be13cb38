/* A growable array of pointers. It owns the array, not what the pointers lead to. Zeroed is empty.
 */
#pragma once

#include "base/error.h"

struct vector {
    void **items;
    size_t count;
    size_t capacity;
};

bool vector_add(struct vector *vector, void *item, struct error *err);

/* Adds an item from malloc, or frees it. NULL counts as a failed allocation. */
bool vector_adopt(struct vector *vector, void *item, struct error *err);

/* `compare` gets the items themselves. */
void vector_sort(struct vector *vector, int (*compare)(const void *a, const void *b));

/* A `compare` for items that are strings. */
int vector_text_order(const void *a, const void *b);

/* Leaves one of each run of the same pointer. */
void vector_drop_repeats(struct vector *vector);

/* In a sorted vector, the index of the first item that `compare` does not put before `key`. */
size_t vector_lower_bound(const struct vector *vector, const void *key,
                          int (*compare)(const void *item, const void *key));

void vector_free(struct vector *vector);

/* Also passes each item to free. */
void vector_free_items(struct vector *vector);
