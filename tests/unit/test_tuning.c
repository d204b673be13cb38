#include "tuning/problem.h"
#include "tuning/read.h"

#include "unit.h"

#define FIND "gfx942130.HIP.3_4_0_.ufdb.txt"
#define PERF "gfx942130.HIP.3_4_0_.udb.txt"
#define MACHINES 5
#define SIZES 12

static void names_tell_their_gpu_library_and_kind(void **state)
{
    (void)state;
    static const struct {
        const char *text, *gpu, *suffix;
        enum tuning_kind kind;
        bool user, sqlite;
    } cases[] = {
        {"gfx906_60.HIP.2_6_0_8145-rocm-rel-3.7-20-c16087a4.ufdb.txt", "gfx906_60",
         "HIP.2_6_0_8145-rocm-rel-3.7-20-c16087a4", TUNING_FIND, true, false},
        {"gfx90a68.HIP.3_3_0_.fusion.ufdb.txt", "gfx90a68", "HIP.3_3_0_", TUNING_FIND, true, false},
        {"batchnorm_gfx1201_32_1.1.0.udb", "batchnorm_gfx1201_32", "", TUNING_PERF, true, true},
        {"gfx90878.HIP.2_9_0_.cd.updb.txt", "gfx90878", "HIP.2_9_0_", TUNING_PERF, true, false},
        {"gfx942130.HIP.fdb.txt", "gfx942130", "HIP", TUNING_FIND, false, false},
        {"gfx942130.db", "gfx942130", "", TUNING_PERF, false, true},
    };
    struct tuning_name name;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(tuning_name_parse(cases[i].text, &name));
        assert_true(span_is(name.gpu, cases[i].gpu) && span_is(name.suffix, cases[i].suffix));
        assert_true(name.kind == cases[i].kind && name.sqlite == cases[i].sqlite);
        assert_int_equal(tuning_name_is_users(cases[i].text), cases[i].user);
    }
    static const char *const others[] = {"rocfft_kernel_cache_gfx942.db", "gfx942130.ukdb",
                                         FIND ".time", ".ufdb.txt"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(tuning_name_parse(others[i], &name));
    assert_false(tuning_name_is_users("a/" FIND));
}

static void a_find_key_leads_to_its_perf_key_and_back(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"16-30-40-3x5-24-15-19-2-1x1-2x2-1x1-0-NCHW-FP32-F",
         "2x16x30x40x1x3x5x1x24x2x1x1x0x2x2x0x1x1x0x0x1xNCHWxFP32xF"},
        {"24-15-20-3x3-16-29-39-2-1x1-2x2-1x1-0-NHWC-NHWC-NHWC-INT8x4-W_g8",
         "2x24x15x20x1x3x3x1x16x2x1x1x0x2x2x0x1x1x0x0x8xNHWCxINT8x4xW"},
        {"8-5-6-7-1x2x3-9-7-5-3-4-1x0x0-1x1x2-1x1x1-0-NCDHW-BF16-F",
         "3x8x6x7x5x2x3x1x9x4x0x0x1x1x2x1x1x1x1x0x1xNCDHWxBF16xF"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct problem found, tuned;
        AUTO_BUFFER struct buffer key = {0}, shape = {0}, same_shape = {0};
        assert_true(problem_from_find_key(span_of(pairs[i][0]), &found));
        assert_true(problem_from_perf_key(span_of(pairs[i][1]), &tuned));
        problem_perf_key(&found, &key);
        problem_shape(&found, &shape);
        problem_shape(&tuned, &same_shape);
        assert_string_equal(key.data, pairs[i][1]);
        assert_string_equal(shape.data, same_shape.data);
    }
}

static unsigned roll(uint64_t *dice, unsigned sides)
{
    *dice = *dice * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*dice >> 33) % sides;
}

/* Few values, so that times, lines and parameters often tie. Two find keys share a perf key. */
static void make_machine(uint64_t *dice, struct buffer texts[static 2])
{
    for (unsigned size = 1; size <= SIZES; size++) {
        for (unsigned out = 1; out <= 2; out++)
            if (roll(dice, 2))
                buffer_printf(&texts[TUNING_FIND],
                              "1-%u-1-1x1-1-%u-1-1-0x0-1x1-1x1-0-NCHW-FP32-F=S%u:%u,0,"
                              "miopenConvolutionFwdAlgoGEMM\n",
                              size, out, roll(dice, 2), 1 + roll(dice, 2));
        if (roll(dice, 3))
            buffer_printf(&texts[TUNING_PERF],
                          "2x1x%ux1x1x1x1x1x1x1x0x0x0x1x1x0x1x1x0x0x1xNCHWxFP32xF=S%u:%u;S%u:%u\n",
                          size, roll(dice, 4), roll(dice, 5), roll(dice, 4), roll(dice, 5));
    }
}

static void merge_in_order(struct buffer texts[][2], const unsigned *order, struct buffer *out)
{
    AUTO_TUNING_SET struct tuning_set merged = {0};
    struct error err;
    for (size_t i = 0; i < MACHINES; i++) {
        AUTO_TUNING_SET struct tuning_set one = {0};
        for (enum tuning_kind kind = TUNING_FIND; kind <= TUNING_PERF; kind++) {
            const char *name = kind == TUNING_FIND ? FIND : PERF;
            assert_true(tuning_parse(&one, tuning_set_add(&one, name, kind, false, &err), name,
                                     buffer_span(&texts[order[i]][kind]),
                                     (struct tuning_listener){0}, &err));
        }
        assert_true(tuning_set_merge(&merged, &one, &err));
    }
    for (size_t i = 0; i < merged.files.count; i++) {
        tuning_sort(merged.files.items[i]);
        tuning_print(merged.files.items[i], out);
    }
}

static void a_merge_does_not_depend_on_order(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        uint64_t dice = seed;
        struct buffer texts[MACHINES][2] = {0};
        unsigned order[MACHINES];
        for (unsigned i = 0; i < MACHINES; i++)
            make_machine(&dice, texts[order[i] = i]);
        AUTO_BUFFER struct buffer first = {0};
        merge_in_order(texts, order, &first);
        for (int shuffle = 0; shuffle < 10; shuffle++) {
            unsigned a = roll(&dice, MACHINES), b = roll(&dice, MACHINES), kept = order[a];
            order[a] = order[b];
            order[b] = kept;
            AUTO_BUFFER struct buffer other = {0};
            merge_in_order(texts, order, &other);
            assert_string_equal(first.data, other.data);
        }
        for (size_t i = 0; i < 2 * MACHINES; i++)
            buffer_free(&texts[i / 2][i % 2]);
    }
}

static void no_cut_of_a_find_line_gives_another_record(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "1-1-1-1x1-1-1-1-1-0x0-1x1-1x1-0-NCHW-FP32-F=S:12.5,64,miopenConvolutionFwdAlgoGEMM",
        "1-1-1-1x1-1-1-1-1-0x0-1x1-1x1-0-NCHW-FP32-F=miopenConvolutionFwdAlgoGEMM:S,12.5,64,"
        "rocBlas,"
        "<unused>"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        for (size_t size = 0; size <= strlen(lines[i]); size++) {
            AUTO_TUNING_SET struct tuning_set set = {0};
            struct error err;
            assert_true(tuning_parse(&set, tuning_set_add(&set, FIND, TUNING_FIND, false, &err),
                                     FIND, (struct span){lines[i], size},
                                     (struct tuning_listener){0}, &err));
            assert_int_equal(tuning_count(&set), size == strlen(lines[i]));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_tell_their_gpu_library_and_kind),
        cmocka_unit_test(a_find_key_leads_to_its_perf_key_and_back),
        cmocka_unit_test(a_merge_does_not_depend_on_order),
        cmocka_unit_test(no_cut_of_a_find_line_gives_another_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
