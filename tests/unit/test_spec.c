#include "base/buffer.h"
#include "base/path.h"
#include "source/spec.h"

#include "unit.h"

#define ROUNDS 20000

static struct error err;

/* One to six pieces, of those that mean something to the parser. */
static void random_text(struct buffer *text, unsigned *seed)
{
    static const char *const pieces[] = {":", "\\", "/", "./", ".", "auto", "packs=", "x", "\n"};
    for (int count = rand_r(seed) % 6; count >= 0; count--)
        buffer_add_text(text, pieces[(size_t)rand_r(seed) % COUNT_OF(pieces)]);
}

static void any_parts_survive_printing_and_parsing(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 1; round < ROUNDS; round++) {
        AUTO_SOURCE_SPEC struct source_spec given = {0}, parsed = {0};
        for (int count = rand_r(&seed) % 3; count >= 0; count--) {
            AUTO_BUFFER struct buffer path = {0};
            random_text(&path, &seed);
            enum source_kind kind = rand_r(&seed) % 4 ? SOURCE_PATH : SOURCE_PACKS;
            assert_true(source_spec_add(&given, kind, path.data, &err));
        }
        AUTO_FREE char *text = source_spec_print(&given);
        assert_true(source_spec_parse(&parsed, text, &err));
        assert_int_equal(parsed.count, given.count);
        for (size_t i = 0; i < given.count; i++) {
            assert_string_equal(parsed.parts[i].path, given.parts[i].path);
            assert_int_equal(parsed.parts[i].kind, given.parts[i].kind);
        }
    }
}

/* Checks `spec` against the manual's grammar, which knows only "\:" and "packs=/". */
static void check_meaning(const char *text, const struct source_spec *spec)
{
    size_t count = 0;
    for (; *text; text += *text == ':') {
        AUTO_BUFFER struct buffer part = {0};
        for (; *text && *text != ':'; text++)
            buffer_add(&part, (struct span){strncmp(text, "\\:", 2) == 0 ? ++text : text, 1});
        if (!part.data)
            continue;
        bool packs = span_starts(buffer_span(&part), "packs=/");
        assert_true(count < spec->count);
        AUTO_FREE char *meant = path_absolute(part.data + (packs ? strlen("packs=") : 0));
        AUTO_FREE char *parsed = path_absolute(spec->parts[count].path);
        assert_string_equal(parsed, meant);
        assert_int_equal(spec->parts[count++].kind, packs ? SOURCE_PACKS : SOURCE_PATH);
    }
    assert_int_equal(spec->count, count);
}

static void any_text_names_the_files_that_the_manual_says(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 2; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_SOURCE_SPEC struct source_spec spec = {0};
        random_text(&text, &seed);
        bool parsed = source_spec_parse(&spec, text.data, &err);
        assert_int_equal(parsed, spec.count > 0);
        if (!span_is(buffer_span(&text), "auto"))
            check_meaning(buffer_span(&text).data, &spec);
    }
}

static void auto_stands_alone(void **state)
{
    (void)state;
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    assert_true(source_spec_parse(&spec, "auto", &err));
    assert_int_equal(spec.parts[0].kind, SOURCE_AUTO);
    assert_false(source_spec_add(&spec, SOURCE_PATH, "x", &err));
    AUTO_FREE char *text = source_spec_print(&spec);
    assert_string_equal(text, "auto");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_parts_survive_printing_and_parsing),
        cmocka_unit_test(any_text_names_the_files_that_the_manual_says),
        cmocka_unit_test(auto_stands_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
