#include "base/serial_list.h"

#include "unit.h"

#include <stdlib.h>

#define ITEMS 600

struct item {
    uint64_t serial;
    bool present;
};

static void add(struct serial_list *list, struct item *item, uint64_t serial)
{
    struct error err;
    *item = (struct item){serial, true};
    assert_true(serial_list_add(list, item, &err));
}

static void an_empty_list_has_nothing_to_list_or_remove(void **state)
{
    (void)state;
    struct serial_list list = {0};
    serial_list_remove(&list, &(struct item){.serial = 1});
    assert_null(serial_list_after(&list, 0));
    serial_list_free(&list);
}

static void only_the_item_itself_is_removed_and_only_once(void **state)
{
    (void)state;
    struct serial_list list = {0};
    struct item items[4];
    for (size_t i = 0; i < 4; i++)
        add(&list, &items[i], 10 * (i + 1));
    serial_list_remove(&list, &(struct item){.serial = 10});
    serial_list_remove(&list, &(struct item){.serial = 15});
    serial_list_remove(&list, &items[1]);
    serial_list_remove(&list, &items[1]);
    assert_int_equal(list.gaps, 1);
    assert_ptr_equal(serial_list_after(&list, 0), &items[0]);
    assert_ptr_equal(serial_list_after(&list, 10), &items[2]);
    serial_list_free(&list);
}

static void a_listing_that_removes_each_item_sees_all_and_leaves_no_memory(void **state)
{
    (void)state;
    struct serial_list list = {0};
    struct item items[ITEMS];
    for (size_t i = 0; i < ITEMS; i++)
        add(&list, &items[i], ((uint64_t)1 << 40) + i);
    for (size_t i = 0; i < ITEMS; i++) {
        assert_ptr_equal(serial_list_after(&list, i ? items[i - 1].serial : 0), &items[i]);
        serial_list_remove(&list, &items[i]);
        assert_true(list.count <= 2 * (ITEMS - i - 1));
    }
    assert_null(list.slots);
}

static void random_changes_agree_with_a_plain_array(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 20; seed++) {
        unsigned chance = seed;
        struct serial_list list = {0};
        struct item items[ITEMS];
        for (size_t count = 1; count <= ITEMS; count++) {
            add(&list, &items[count - 1], count);
            for (int removals = rand_r(&chance) % (int)seed; removals > 0; removals--) {
                struct item *item = &items[(size_t)rand_r(&chance) % count];
                item->present = false;
                serial_list_remove(&list, item);
            }
            size_t from = (size_t)rand_r(&chance) % (count + 1);
            size_t next = from;
            while (next < count && !items[next].present)
                next++;
            assert_ptr_equal(serial_list_after(&list, from), next < count ? &items[next] : NULL);
        }
        serial_list_free(&list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_list_has_nothing_to_list_or_remove),
        cmocka_unit_test(only_the_item_itself_is_removed_and_only_once),
        cmocka_unit_test(a_listing_that_removes_each_item_sees_all_and_leaves_no_memory),
        cmocka_unit_test(random_changes_agree_with_a_plain_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
