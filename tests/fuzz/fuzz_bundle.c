/* The input is a file that may be an offload bundle, plain or compressed. */
#include "fuzz.h"

#include "base/bounds.h"
#include "object/bundle.h"
#include "object/elf_file.h"
#include "object/object.h"

static void check_entries(struct bundle *bundle, struct span unwrapped)
{
    bool has_elf = false;
    bool has_unwrapped = false;
    size_t total = 0;
    for (struct bundle_entry entry; bundle_next(bundle, &entry);) {
        REQUIRE(span_within(entry.id, bundle->bytes) && span_within(entry.bytes, bundle->bytes));
        total += entry.bytes.size;
        has_elf |= elf_file_shape(entry.bytes) == OBJECT_ELF;
        has_unwrapped |= span_equal(entry.bytes, unwrapped);
    }
    REQUIRE(total <= bundle->bytes.size && bundle->decoded.size <= OBJECT_MAX);
    REQUIRE(has_elf == has_unwrapped);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = input_span(data, size);
    AUTO_BUNDLE struct bundle bundle = {0};
    struct error err;
    if (!bundle_open(&bundle, bytes, &err)) {
        REQUIRE(error_has_reason(&err) &&
                (err.code == ENOEXEC || err.code == EFBIG || err.code == EIO));
        REQUIRE(err.code != EIO || object_shape(bytes) == OBJECT_CUT);
        return 0;
    }
    enum object_shape shape = object_shape(bytes);
    REQUIRE(object_is_bundle(bytes) && (shape == OBJECT_BUNDLE || shape == OBJECT_CUT));
    struct gpu_name gpu = object_gpu(bytes);
    REQUIRE(memchr(gpu.text, '\0', sizeof gpu.text) != NULL);

    AUTO_BUFFER struct buffer elf = {0};
    if (object_unwrap(bytes, "gfx942", &elf, &err)) {
        REQUIRE(object_shape(buffer_span(&elf)) == OBJECT_ELF);
        bool exact = strcmp(object_gpu(buffer_span(&elf)).text, "gfx942") == 0;
        REQUIRE(!exact || object_suits(bytes, "gfx942"));
    } else {
        REQUIRE(err.code == EIO && elf.size == 0);
    }
    check_entries(&bundle, buffer_span(&elf));
    return 0;
}
