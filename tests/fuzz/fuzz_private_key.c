/* The input is a row's kernel_name, a newline, and its kernel_args. */
#include "fuzz.h"

#include "base/text.h"
#include "catalog/private_key.h"

static bool same(const struct buffer *a, const struct buffer *b)
{
    return span_equal(buffer_span(a), buffer_span(b));
}

/* What parses has its path in the one spelling by which a later write finds the row. */
static void check_row(const struct store_key *key)
{
    AUTO(private_key_fields_free) struct private_key_fields fields = {0};
    struct error err;
    if (!private_key_parse(key, &fields, &err)) {
        REQUIRE(err.code == EINVAL && error_has_reason(&err));
        return;
    }
    AUTO_BUFFER struct buffer path = {0};
    REQUIRE(span_starts(key->args, PRIVATE_KEY_VERSION_PREFIX));
    REQUIRE(text_decode(&path, key->name) && path.size && same(&path, &fields.path));
    REQUIRE(fields.flaw <= FLAW_OTHER_ARCH);

    AUTO_BUFFER struct buffer longer = {0};
    AUTO(private_key_fields_free) struct private_key_fields again = {0};
    buffer_add(&longer, key->args);
    buffer_add_text(&longer, ";unknown=%");
    REQUIRE(private_key_parse(&(struct store_key){.name = key->name, .args = buffer_span(&longer)},
                              &again, &err));
    REQUIRE(same(&again.name, &fields.name) && same(&again.args, &fields.args));
}

/* Any bytes, written as the format says, come back unchanged. */
static void check_round_trip(struct span path, struct span value)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer args = {0};
    text_encode(&name, path, ";");
    buffer_printf(&args, PRIVATE_KEY_VERSION_PREFIX "path=gfx942/%s;name=", name.data);
    text_encode(&args, value, ";");
    buffer_add_text(&args, ";args=");
    text_encode(&args, value, ";");

    AUTO(private_key_fields_free) struct private_key_fields fields = {0};
    struct store_key key = {.name = buffer_span(&name), .args = buffer_span(&args)};
    struct error err;
    REQUIRE(private_key_parse(&key, &fields, &err));
    REQUIRE(span_is(buffer_span(&fields.arch), "gfx942"));
    REQUIRE(span_equal(buffer_span(&fields.path), path));
    REQUIRE(fields.name.data && span_equal(buffer_span(&fields.name), value));
    REQUIRE(fields.args.data && span_equal(buffer_span(&fields.args), value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct store_key key = {.args = input_span(data, size)};
    key.name = span_split(&key.args, '\n');
    if (!key.args.data)
        return 0;
    check_row(&key);
    if (key.name.size)
        check_round_trip(key.name, key.args);
    return 0;
}
