/* The input is a file, and the seeds are a library, a row of bundles or a loose code object. */
#include "store_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_store(data, size);
}
