/*
 * A program that needs N kernels from a stand-in for MIOpen. `make standins` builds it all.
 *
 *   $(BUILD)/standin/client LIB ARCH CU N            loads LIB with dlopen(RTLD_LOCAL)
 *   $(BUILD)/standin/VARIANT/bin/client ARCH CU N    is linked to VARIANT/lib/libMIOpen.so
 *
 * It prints "compiles=K", and exits 1 if a loaded kernel has other bytes or the library threw.
 * Kernel n, from 0, has the name "naive_conv.cpp.o" and the args " -DN=<n> -mcpu=<ARCH>". Its code
 * is the gfx942 naive_conv sample and then "<n>." 1 + n % 7 times: Samples.many in conftest.py.
 *
 *   STANDIN_SOURCE, STANDIN_ARGS   another source name; text to put before the args
 *   STANDIN_CODE                   a file to take the sample's place
 *   STANDIN_TEXT                   if set, the source is passed as program text
 *   STANDIN_PASSES                 how often to ask for every kernel
 *   STANDIN_THROW                  if set, the library's own cache throws
 *   STANDIN_CHECK_ERRNO            if set, a load or save must leave errno alone
 */
#include "api.h"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <fstream>
#include <string>

/* Built in, so that the client needs no other file in a container. */
asm(".pushsection .rodata\nsample_start: .incbin \"" SAMPLE "\"\nsample_end:\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char sample_start[], sample_end[];

using GetKernel = decltype(&miopenStandinGetKernel);

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = std::getenv(name);
    return value ? value : otherwise;
}

static std::string sample()
{
    const char *path = std::getenv("STANDIN_CODE");
    if (!path)
        return {sample_start, sample_end};
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
}

static int run(GetKernel get_kernel, const char *arch, unsigned long cu, unsigned long count)
{
    const std::string start = sample();
    unsigned long passes = std::strtoul(setting("STANDIN_PASSES", "1"), nullptr, 10);
    unsigned long compiles = 0;
    for (unsigned long turn = 0; turn < count * passes; turn++) {
        unsigned long n = turn % count;
        std::string args =
            setting("STANDIN_ARGS", "") + (" -DN=" + std::to_string(n)) + " -mcpu=" + arch;
        std::string code = start;
        for (unsigned long i = 0; i <= n % 7; i++)
            code += std::to_string(n) + ".";
        StandinRequest request{arch,
                               cu,
                               setting("STANDIN_SOURCE", "naive_conv.cpp"),
                               args.c_str(),
                               std::getenv("STANDIN_TEXT") != nullptr,
                               code.data(),
                               code.size()};
        StandinResult result = get_kernel(&request);
        if (result == StandinResult::wrong_bytes)
            std::fprintf(stderr, "client: kernel %lu has the wrong bytes\n", n);
        if (result == StandinResult::wrong_bytes || result == StandinResult::threw)
            return 1;
        compiles += result == StandinResult::compiled;
    }
    std::printf("compiles=%lu\n", compiles);
    return 0;
}

int main(int argc, char **argv)
{
#ifdef LINKED
    if (argc != 4) {
        std::fputs("usage: client ARCH CU N\n", stderr);
        return 2;
    }
    GetKernel get_kernel = miopenStandinGetKernel;
#else
    if (argc != 5) {
        std::fputs("usage: client LIB ARCH CU N\n", stderr);
        return 2;
    }
    void *library = dlopen(*++argv, RTLD_LAZY | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "miopenStandinGetKernel") : nullptr;
    if (!symbol) {
        std::fprintf(stderr, "client: %s\n", dlerror());
        return 2;
    }
    auto get_kernel = reinterpret_cast<GetKernel>(symbol);
#endif
    return run(get_kernel, argv[1], std::strtoul(argv[2], nullptr, 10),
               std::strtoul(argv[3], nullptr, 10));
}
