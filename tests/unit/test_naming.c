#include "catalog/naming.h"

#include "unit.h"

#include <linux/limits.h>
#include <stdio.h>

#define DIGEST "0123456789ab"
#define KEYS 5000

static void a_name_and_its_stem_give_each_other(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"k.cpp.o", "k.cpp"},
        {"k.cpp", "k.cpp%"},
        {"k.o.o", "k.o"},
        {".o", ""},
        {"", "%"},
        {"a/b.o", "a%2Fb"},
        {"a%2F.o", "a%252F"},
        {"\n\x7f.o", "%0A%7F"},
        {"\xff .o", "\xff "},
        {"%", "%25%"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_BUFFER struct buffer name = {0};
        struct stem stem = stem_of(span_of(pairs[i][0]));
        assert_string_equal(stem.text, pairs[i][1]);
        assert_true(stem_to_name(span_of(stem.text), &name));
        assert_true(span_is(buffer_span(&name), pairs[i][0]));
    }
}

static void other_spellings_are_no_stems(void **state)
{
    (void)state;
    static const char *const stems[] = {"a%2fb", "%6B", "a/b", "a%2", "a%%", "k.o%", "\n"};
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        AUTO_BUFFER struct buffer name = {0};
        assert_false(stem_to_name(span_of(stems[i]), &name));
    }
}

static void a_stem_is_cut_only_when_it_does_not_fit(void **state)
{
    (void)state;
    char name[STEM_MAX + 8];
    for (size_t size = STEM_MAX - 2; size <= STEM_MAX + 2; size++) {
        memset(name, 'x', size);
        memcpy(name + size, ".o", sizeof ".o");
        struct stem plain = stem_of(span_of(name));
        struct stem marked = stem_of((struct span){name, size});
        assert_int_equal(stem_is_cut(span_of(plain.text)), size > STEM_MAX);
        assert_int_equal(stem_is_cut(span_of(marked.text)), size >= STEM_MAX);
    }
}

static void the_directory_is_the_solver_or_the_first_part(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {{"naive_conv.cpp", "ConvDirectNaiveConv"},
                                           {"unheard_of.v2.cl", "unheard_of"},
                                           {"bare%", "bare"},
                                           {"..", "%"},
                                           {"", "%"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct stem scratch;
        assert_string_equal(naming_solver(pairs[i][0], &scratch), pairs[i][1]);
        assert_int_equal(naming_is_solver(pairs[i][1]), i == 0);
    }
}

static void only_the_canonical_path_is_a_kernels(void **state)
{
    (void)state;
    static const char *const others[] = {
        "k." DIGEST,       "k." DIGEST "0.co",   "k.co", "k.0123456789AB.co", DIGEST ".co",
        "j." DIGEST ".co", "k.%61." DIGEST ".co"};
    struct error err;
    assert_true(naming_is_kernel("k", "k." DIGEST ".co", &err));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(naming_is_kernel("k", others[i], &err));
}

struct sample {
    struct buffer name;
    unsigned args;
    char path[2 * (NAME_MAX + 1)];
};

/* From pieces that are each other's encodings, and at lengths on both sides of the cut. */
static void make_sample(struct sample *sample, unsigned *chance)
{
    static const char *const pieces[] = {"/",  "%2F", "%", "%25", "%~",  ".",
                                         ".o", "o",   "x", "\n",  "%0A", "\xff"};
    if (rand_r(chance) % 2)
        buffer_printf(&sample->name, "%0*d", STEM_MAX - rand_r(chance) % 8, 0);
    for (int left = rand_r(chance) % 5; left > 0; left--)
        buffer_add_text(&sample->name, pieces[(size_t)rand_r(chance) % COUNT_OF(pieces)]);
    sample->args = (unsigned)rand_r(chance) % 3;

    struct stem stem = stem_of(buffer_span(&sample->name));
    struct md5 md5 = md5_of_args("gfx942", (struct span){"  ", sample->args});
    struct file_name file = naming_file(stem.text, md5, DIGEST_DIGITS);
    struct stem scratch;
    struct error err;
    const char *directory = naming_solver(stem.text, &scratch);
    assert_true(strlen(file.text) <= NAME_MAX);
    assert_true(naming_is_kernel(directory, file.text, &err));
    assert_true(snprintf(sample->path, sizeof sample->path, "%s/%s", directory, file.text) <
                (int)sizeof sample->path);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct sample *)a)->path, ((const struct sample *)b)->path);
}

static void distinct_keys_get_distinct_paths(void **state)
{
    (void)state;
    static struct sample samples[KEYS];
    unsigned chance = 1;
    for (size_t i = 0; i < KEYS; i++)
        make_sample(&samples[i], &chance);
    qsort(samples, KEYS, sizeof *samples, by_path);
    size_t paths = 1;
    for (struct sample *sample = samples + 1; sample < samples + KEYS; sample++) {
        bool same_key = sample->args == sample[-1].args &&
                        span_equal(buffer_span(&sample->name), buffer_span(&sample[-1].name));
        assert_int_equal(by_path(sample, sample - 1) == 0, same_key);
        paths += !same_key;
    }
    assert_true(paths > KEYS / 2);
    for (size_t i = 0; i < KEYS; i++)
        buffer_free(&samples[i].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_and_its_stem_give_each_other),
        cmocka_unit_test(other_spellings_are_no_stems),
        cmocka_unit_test(a_stem_is_cut_only_when_it_does_not_fit),
        cmocka_unit_test(the_directory_is_the_solver_or_the_first_part),
        cmocka_unit_test(only_the_canonical_path_is_a_kernels),
        cmocka_unit_test(distinct_keys_get_distinct_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
