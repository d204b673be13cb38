/* The input is what runs leave for each other: an index of keys, and then a record of use. */
#include "fuzz.h"

#include "share/usage.h"
#include "store/key_index.h"

static void check_index(struct span input)
{
    AUTO_BUFFER struct buffer aligned = {0};
    struct key_index index = {0};
    buffer_add(&aligned, input);
    bool valid = key_index_read(&index, buffer_span(&aligned));
    for (uint32_t i = 0, found; valid && i < index.count; i++) {
        const struct indexed_row row = key_index_row(&index, i);
        REQUIRE(span_within(row.key.name, index.bytes) && span_within(row.key.args, index.bytes));
        REQUIRE(!row.has_info || key_index_size(&index, i) >= row.info.size);
        REQUIRE(!key_index_find(&index, &row.key, &found) || found < index.count);
    }
}

/* Each line is a key, and every one must be found again. */
static void check_building(struct span input)
{
    AUTO(key_index_builder_free) struct key_index_builder builder = {0};
    AUTO(key_index_free) struct key_index index = {0};
    struct error err;
    for (int pass = 0; pass < 2; pass++) {
        uint32_t number = 0, found;
        for (struct span rest = input; rest.data; number++) {
            struct store_key key = {number, .args = span_split(&rest, '\n')};
            key.name = span_head(key.args, 2);
            REQUIRE(pass ? key_index_find(&index, &key, &found) &&
                               key_index_row(&index, found).origin <= number % 3
                         : key_index_add(&builder, number % 3, &key, NULL, &err));
        }
        REQUIRE(pass || key_index_finish(&builder, 0, "", &index, &err));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(usage_free) struct usage usage = {0};
    check_index(input_span(data, size));
    check_building(input_span(data, size));
    usage_parse(&usage, input_span(data, size));
    REQUIRE(usage.time >= 0 && usage_time_of(&usage, 0) >= 0);
    return 0;
}
