/* The input is a file, and the seeds are a .kpack archive. */
#include "store_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_store(data, size);
}
