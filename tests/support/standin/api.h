/* What the client calls in a stand-in library, in place of MIOpen's convolutions. */
#pragma once

#include <cstddef>

struct StandinRequest {
    const char *arch;
    std::size_t cu;
    const char *source;
    const char *args;
    bool is_text;     /* `source` is the program itself; only before ROCm 6.1 */
    const char *code; /* what a compile gives */
    std::size_t code_size;
};

enum class StandinResult {
    loaded,
    compiled,
    wrong_bytes,
    threw
};

/* Loads the kernel, or compiles and saves it, as MIOpen's Handle::LoadProgram does. */
extern "C" __attribute__((visibility("default"))) StandinResult
miopenStandinGetKernel(const StandinRequest *request);
