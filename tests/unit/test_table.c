#include "base/table.h"

#include "unit.h"

#include <stdlib.h>

#define ITEMS 500

static unsigned long spread(const void *item, unsigned long seed)
{
    return table_hash((struct span){item, sizeof(int)}, seed);
}

/* Long runs of taken slots, which wrap around the table's end. */
static unsigned long collide(const void *item, unsigned long seed)
{
    (void)seed;
    return ~0UL - (unsigned long)*(const int *)item % 7;
}

static bool equal(const void *a, const void *b)
{
    return *(const int *)a == *(const int *)b;
}

static void cross_out(void *item)
{
    assert_true(*(int *)item >= 0);
    *(int *)item = -1;
}

static void agrees_with_a_plain_array(table_hash_fn *hash)
{
    int items[ITEMS];
    bool present[ITEMS] = {0};
    struct table table;
    struct error err;
    assert_true(table_init(&table, hash, equal, &err));
    unsigned seed = 1;
    for (int step = 0; step < 40 * ITEMS; step++) {
        int key = rand_r(&seed) % ITEMS;
        assert_ptr_equal(table_find(&table, &key), present[key] ? &items[key] : NULL);
        items[key] = key;
        bool adding = rand_r(&seed) % 3 != 0;
        if (!adding)
            table_remove(&table, &key);
        else if (!present[key])
            assert_true(table_add(&table, &items[key], &err));
        present[key] = adding;
        if (step == 20 * ITEMS)
            table_reserve(&table, 4 * ITEMS);
    }
    table_free(&table, cross_out);
    for (int key = 0; key < ITEMS; key++)
        assert_int_equal(items[key], present[key] ? -1 : key);
}

static void random_changes_agree_with_a_plain_array(void **state)
{
    (void)state;
    agrees_with_a_plain_array(spread);
}

static void colliding_items_are_found_after_others_are_removed(void **state)
{
    (void)state;
    agrees_with_a_plain_array(collide);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_agree_with_a_plain_array),
        cmocka_unit_test(colliding_items_are_found_after_others_are_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
