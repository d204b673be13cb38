#include "base/bounds.h"
#include "base/text.h"
#include "unit.h"

static void encoding_escapes_percent_controls_and_what_is_asked(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer out = {0};
    text_encode(&out, (struct span){"a/b %\n\0\xff.", 9}, "/");
    assert_string_equal(out.data, "a%2Fb %25%0A%00%FF.");
}

static void any_bytes_survive_encoding_and_decoding(void **state)
{
    (void)state;
    unsigned seed = 3;
    for (int round = 0; round < 2000; round++) {
        char bytes[16];
        struct span text = {bytes, (size_t)rand_r(&seed) % sizeof bytes};
        for (size_t i = 0; i < text.size; i++)
            bytes[i] = (char)rand_r(&seed);
        AUTO_BUFFER struct buffer encoded = {0};
        AUTO_BUFFER struct buffer decoded = {0};
        text_encode(&encoded, text, "/");
        assert_int_equal(strcspn(buffer_span(&encoded).data, "/\n"), encoded.size);
        assert_true(text_decode(&decoded, buffer_span(&encoded)));
        assert_true(span_equal(buffer_span(&decoded), text));
    }
}

static void only_two_upper_case_digits_decode(void **state)
{
    (void)state;
    const char *texts[] = {"%", "a%2", "%2f", "%a0", "%G0", "%%41"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_BUFFER struct buffer out = {0};
        assert_false(text_decode(&out, span_of(texts[i])));
    }
}

static void only_well_formed_utf8_is_a_character(void **state)
{
    (void)state;
    const char *valid[] = {"a", "\xc3\xa9", "\xe2\x82\xac", "\xf4\x8f\xbf\xbf"};
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        assert_int_equal(text_character(span_of(valid[i])), i + 1);
    const char *invalid[] = {"",      "\x80",         "\xc0\xaf",        "\xe2\x82",
                             "\xc3(", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_int_equal(text_character(span_of(invalid[i])), 0);
}

static void printable_text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    char out[64];
    text_printable(out, sizeof out, span_of("\xc3\xa9\x1b[2J\xc2\x9b\xff\n"));
    assert_string_equal(out, "\xc3\xa9\\x1b[2J\\xc2\\x9b\\xff\\x0a");
}

static void printable_text_is_cut_between_characters(void **state)
{
    (void)state;
    char out[8];
    text_printable(out, sizeof out, span_of("\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac"));
    assert_string_equal(out, "\xe2\x82\xac\xe2\x82\xac");
}

static void a_number_is_digits_alone_up_to_the_limit(void **state)
{
    (void)state;
    uint64_t number;
    assert_true(text_number(span_of("6e"), 16, 110, &number));
    assert_int_equal(number, 110);
    assert_false(text_number(span_of("6f"), 16, 110, &number));
    assert_true(text_number(span_of("18446744073709551615"), 10, UINT64_MAX, &number));
    assert_int_equal(number, UINT64_MAX);
    const char *texts[] = {"", "+1", "-1", " 1", "1 ", "6e", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(text_number(span_of(texts[i]), 10, UINT64_MAX, &number));
}

static void a_size_takes_binary_units(void **state)
{
    (void)state;
    size_t size;
    const char *same[] = {"67108864", "67108864B", "65536K", "64m", "64MB", "64MiB"};
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(text_size(span_of(same[i]), &size));
        assert_int_equal(size, 64 * MIB);
    }
    const char *texts[] = {"", "M", "1.5G", "-1", "1iB", "1MM", "99999999999G"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(text_size(span_of(texts[i]), &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoding_escapes_percent_controls_and_what_is_asked),
        cmocka_unit_test(any_bytes_survive_encoding_and_decoding),
        cmocka_unit_test(only_two_upper_case_digits_decode),
        cmocka_unit_test(only_well_formed_utf8_is_a_character),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(printable_text_is_cut_between_characters),
        cmocka_unit_test(a_number_is_digits_alone_up_to_the_limit),
        cmocka_unit_test(a_size_takes_binary_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
