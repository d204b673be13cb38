#include "kdb/code/edit_script.h"

#include "unit.h"

#include <stdlib.h>

#define SHORT 40
#define LONG 6000

struct text {
    uint64_t lines[LONG];
    bool changed[LONG];
    size_t count;
};

static struct text old, new;

static void fill(struct text *text, size_t count, unsigned kinds, unsigned *seed)
{
    text->count = count;
    for (size_t i = 0; i < count; i++)
        text->lines[i] = (unsigned)rand_r(seed) % kinds;
}

/* Runs the search, checks that the lines it leaves are the same in both, and counts them. */
static size_t count_kept(void)
{
    assert_true(edit_script_find((struct digested){old.lines, old.changed, old.count},
                                 (struct digested){new.lines, new.changed, new.count}));
    for (size_t i = 0, j = 0, kept = 0;; i++, j++, kept++) {
        while (i < old.count && old.changed[i])
            i++;
        while (j < new.count &&new.changed[j])
            j++;
        assert_int_equal(i == old.count, j == new.count);
        if (i == old.count)
            return kept;
        assert_int_equal(old.lines[i], new.lines[j]);
    }
}

static size_t longest_common_subsequence(void)
{
    size_t lengths[SHORT + 1][SHORT + 1] = {0};
    for (size_t i = 0; i < old.count; i++)
        for (size_t j = 0; j < new.count; j++)
            lengths[i + 1][j + 1] = old.lines[i] == new.lines[j]            ? lengths[i][j] + 1
                                    : lengths[i][j + 1] > lengths[i + 1][j] ? lengths[i][j + 1]
                                                                            : lengths[i + 1][j];
    return lengths[old.count][new.count];
}

static void short_texts_get_the_shortest_script(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (unsigned round = 0; round < 5000; round++) {
        fill(&old, (size_t)rand_r(&seed) % SHORT, 2 + round % 7, &seed);
        fill(&new, (size_t)rand_r(&seed) % SHORT, 2 + round % 7, &seed);
        assert_int_equal(count_kept(), longest_common_subsequence());
    }
}

static void very_different_texts_get_a_correct_one(void **state)
{
    (void)state;
    unsigned seed = 2;
    for (size_t count = 100; count <= LONG; count += LONG - 100) {
        fill(&old, LONG, 50, &seed);
        fill(&new, count, 50, &seed);
        assert_true(count_kept() > count / 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_texts_get_the_shortest_script),
        cmocka_unit_test(very_different_texts_get_a_correct_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
