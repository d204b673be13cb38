/* The input is a file, and the seeds are a pack or a database. */
#include "store_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_store(data, size);
}
