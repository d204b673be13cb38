/* The input is a file that may be an ELF code object. */
#include "fuzz.h"

#include "object/elf_file.h"
#include "object/object.h"

#include <elf.h>

/* An interrupted copy must never pass for foreign bytes, which would go live. */
static void check_prefixes(struct span whole)
{
    REQUIRE(elf_file_shape(span_head(whole, sizeof(Elf32_Ehdr) - 1)) == OBJECT_CUT);
    for (size_t size = whole.size - 1; size; size = size * 2 / 3)
        REQUIRE(elf_file_shape(span_head(whole, size)) != OBJECT_FOREIGN);
}

static void check_padding(struct span whole)
{
    AUTO_BUFFER struct buffer padded = {0};
    buffer_add(&padded, whole);
    buffer_add_text(&padded, "trailing bytes");
    REQUIRE(elf_file_shape(buffer_span(&padded)) == OBJECT_ELF);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = input_span(data, size);
    enum object_shape shape = elf_file_shape(bytes);
    struct gpu_name gpu = elf_file_gpu(bytes);
    REQUIRE(shape != OBJECT_BUNDLE);
    REQUIRE(!gpu.text[0] || (shape != OBJECT_FOREIGN && span_starts(span_of(gpu.text), "gfx")));
    if (shape != OBJECT_ELF)
        return 0;
    REQUIRE(span_starts(bytes, ELFMAG) && !object_is_bundle(bytes));
    REQUIRE(object_shape(bytes) == OBJECT_ELF);
    REQUIRE(strcmp(object_gpu(bytes).text, gpu.text) == 0);
    REQUIRE(!gpu.text[0] || strchr(gpu.text, '-') || object_suits(bytes, gpu.text));
    check_prefixes(bytes);
    check_padding(bytes);
    return 0;
}
