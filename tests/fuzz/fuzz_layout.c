/* The input is a code object that is to be printed as source, and then a document of metadata. */
#include "fuzz.h"

#include "kdb/code/layout.h"
#include "kdb/code/yaml.h"

static void check(struct layout *layout, struct span bytes)
{
    layout_sort_labels(layout);
    for (size_t i = 0; i < layout->sections.count; i++) {
        struct span contents = ((const struct section *)layout->sections.items[i])->part.bytes;
        REQUIRE(!contents.size || span_within(contents, bytes));
    }
    for (size_t i = 0; i < layout->labels.count; i++) {
        const struct label *label = layout->labels.items[i];
        REQUIRE(label->address >= label->section->part.address &&
                label->address <= section_end(label->section));
        REQUIRE(!label->name.data || !memchr(label->name.data, '\n', label->name.size));
    }
    for (size_t i = 0; !error_has_reason(&layout->obstacle) && i < layout->anchors.count; i++) {
        const struct anchor *anchor = layout->anchors.items[i];
        const struct section *section = layout_section_at(layout, anchor->target);
        /* A descriptor names its code by its own name, and a pointer needs a label. */
        REQUIRE(section && (anchor->symbol || layout_label_at(layout, section, anchor->target)));
    }
}

static void print_yaml(struct span document)
{
    AUTO_BUFFER struct buffer yaml = {0};
    if (yaml_print(document, &yaml))
        REQUIRE(!span_find(buffer_span(&yaml), "\n.end_amdgpu_metadata"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = input_span(data, size);
    AUTO_LAYOUT struct layout layout = {0};
    struct error err = {0};
    if (object_shape(bytes) == OBJECT_ELF && layout_read(&layout, bytes, &err))
        check(&layout, bytes);
    for (size_t i = 0; i < layout.notes.count; i++)
        print_yaml(*(struct span *)layout.notes.items[i]);
    print_yaml(bytes);
    return 0;
}
