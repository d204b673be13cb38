// Whatever else MIOpen imports from HIP and rocBLAS succeeds, and does nothing.
#define IMPORT(name)                                                                               \
    extern "C" __attribute__((weak)) int name()                                                    \
    {                                                                                              \
        return 0;                                                                                  \
    }
#include "gpu.def"
