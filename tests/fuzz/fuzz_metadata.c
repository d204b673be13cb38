/* The input is a file that may be a code object, and then a metadata note by itself. */
#include "fuzz.h"

#include "object/metadata_note.h"

static void check(const struct metadata *metadata, size_t size)
{
    REQUIRE(strnlen(metadata->target, sizeof metadata->target) < sizeof metadata->target);
    REQUIRE(metadata->bundled || metadata->entry_points.count <= size);
    for (size_t i = 0; i < metadata->entry_points.count; i++) {
        const struct entry_point *point = metadata->entry_points.items[i];
        REQUIRE(metadata->bundled || strlen(point->name) <= size);
        for (enum resource resource = 0; resource < RESOURCES; resource++)
            REQUIRE(point->resources[resource] >= RESOURCE_UNKNOWN);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = input_span(data, size);
    struct error err = {0};
    AUTO_METADATA struct metadata object = {0}, note = {0};
    if (metadata_read(bytes, "gfx942", &object, &err))
        REQUIRE(object.bundled || object_shape(bytes) == OBJECT_ELF);
    else
        REQUIRE(error_has_reason(&err) && (err.code == EIO || err.code == ENOEXEC));
    check(&object, size);
    REQUIRE(metadata_note_read(bytes, &note, &err) || err.code == EIO);
    check(&note, size);
    return 0;
}
