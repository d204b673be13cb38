/* The stand-in library's entry point. */
#include "api.h"
#include "library.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <unistd.h>

namespace
{

struct Call {
    miopen::Target target;
    std::size_t cu;
    miopen::Source source;
    std::string args;
    bool is_text;
};

#ifndef FILE_CACHE
miopen::Code load(const Call &call)
{
    return miopen::LoadBinary(call.target, call.cu, call.source,
                              call.args IF_TEXT_FLAG(call.is_text));
}

void save(const Call &call, const miopen::Code &code)
{
    miopen::SaveBinary(code, call.target, call.cu, call.source,
                       call.args IF_TEXT_FLAG(call.is_text));
}
#else
miopen::Code load(const Call &call)
{
    std::ifstream file(miopen::LoadBinary(call.target, call.cu, call.source, call.args));
    return {std::istreambuf_iterator<char>(file), {}};
}

void save(const Call &call, const miopen::Code &code)
{
    Path file = Path(standin::cache_directory()) / ("temporary-" + std::to_string(getpid()));
    std::ofstream(file).write(code.data(), static_cast<std::streamsize>(code.size()));
    miopen::SaveBinary(file, call.target, call.source, call.args);
}
#endif

StandinResult get_kernel(const StandinRequest &request)
{
#if ROCM < 41
    miopen::Target target = request.arch;
#else
    miopen::Target target{"the GPU's name, which is not its arch", request.arch, false};
#endif
    Call call{target, request.cu, request.source, request.args, request.is_text};
    const char *end = request.code + request.code_size;
    errno = EDOM;
    miopen::Code code = load(call);
    bool missed = code.empty();
    if (missed)
        save(call, {request.code, end});
    if (errno != EDOM && std::getenv("STANDIN_CHECK_ERRNO"))
        throw std::runtime_error("errno changed");
    if (missed)
        return StandinResult::compiled;
    /* Growing it shows up a wrong capacity or allocator. */
    code.push_back('!');
    return std::equal(code.begin(), code.end() - 1, request.code, end) ? StandinResult::loaded
                                                                       : StandinResult::wrong_bytes;
}

} // namespace

StandinResult miopenStandinGetKernel(const StandinRequest *request)
{
    try {
        return get_kernel(*request);
    } catch (const std::exception &error) {
        std::fprintf(stderr, "MIOpen stand-in: %s\n", error.what());
        return StandinResult::threw;
    }
}
