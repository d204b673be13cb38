// Finds and runs forward convolutions through MIOpen's public API, as PyTorch does.
//
//   client PROBLEM...
//
// A problem is TYPE:SIZE, such as fp32:32, for 3x3 filters on images of SIZE by SIZE. Each size
// needs a search, and each type (fp32, fp16 or bf16) a kernel. "-" reads more problems from
// standard input. "load:FILE" only loads kernels, as MIOpen does before it launches one: each
// line of FILE has a source's name, a tab and its options. Each problem is printed once it has run.
#include <miopen/miopen.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// Not in the public API, which has no problem for which a store's every kernel is needed.
namespace miopen
{
struct Handle {
    std::shared_ptr<void> LoadProgram(const std::filesystem::path &source, std::string options,
                                      const std::string &text, bool keep_binary) const;
};
} // namespace miopen

namespace
{

constexpr int BATCH = 2, CHANNELS = 16, FILTERS = 24;

#define CHECK(call) check(call, #call)

void check(miopenStatus_t status, const std::string &call)
{
    if (status != miopenStatusSuccess)
        throw std::runtime_error(call.substr(0, call.find('(')) + ": " +
                                 miopenGetErrorString(status));
}

struct Tensor {
    miopenTensorDescriptor_t shape = nullptr;
    std::vector<float> data;

    Tensor(miopenDataType_t type, int n, int c, int size) : data(size_t(n * c * size * size))
    {
        CHECK(miopenCreateTensorDescriptor(&shape));
        CHECK(miopenSet4dTensorDescriptor(shape, type, n, c, size, size));
    }
};

void convolve(miopenHandle_t handle, const std::string &problem)
{
    const std::map<std::string, miopenDataType_t> types = {
        {"fp32:", miopenFloat}, {"fp16:", miopenHalf}, {"bf16:", miopenBFloat16}};
    miopenDataType_t type = types.at(problem.substr(0, 5));
    int size = std::stoi(problem.substr(5));
    Tensor x(type, BATCH, CHANNELS, size), w(type, FILTERS, CHANNELS, 3),
        y(type, BATCH, FILTERS, size);
    miopenConvolutionDescriptor_t conv;
    CHECK(miopenCreateConvolutionDescriptor(&conv));
    CHECK(miopenInitConvolutionDescriptor(conv, miopenConvolution, 1, 1, 1, 1, 1, 1));

    size_t room = 0;
    CHECK(miopenConvolutionForwardGetWorkSpaceSize(handle, w.shape, x.shape, conv, y.shape, &room));
    std::vector<char> workspace(room);
    miopenConvAlgoPerf_t best;
    int found = 0;
    CHECK(miopenFindConvolutionForwardAlgorithm(handle, x.shape, x.data.data(), w.shape,
                                                w.data.data(), conv, y.shape, y.data.data(), 1,
                                                &found, &best, workspace.data(), room, false));
    const float one = 1, zero = 0;
    CHECK(miopenConvolutionForward(handle, &one, x.shape, x.data.data(), w.shape, w.data.data(),
                                   conv, best.fwd_algo, &zero, y.shape, y.data.data(),
                                   workspace.data(), room));
}

void run(miopenHandle_t handle, const std::string &problem)
{
    if (problem.rfind("load:", 0) == 0) {
        std::ifstream keys(problem.substr(5));
        for (std::string source, options; getline(keys, source, '\t') && getline(keys, options);)
            reinterpret_cast<miopen::Handle *>(handle)->LoadProgram(source, options, "", false);
    } else {
        convolve(handle, problem);
    }
    std::cout << problem << std::endl;
}

} // namespace

int main(int count, char **words)
try {
    miopenHandle_t handle;
    CHECK(miopenCreate(&handle));
    for (std::string problem : std::vector<std::string>(words + 1, words + count)) {
        if (problem != "-")
            run(handle, problem);
        else
            while (std::getline(std::cin, problem))
                run(handle, problem);
    }
    CHECK(miopenDestroy(handle));
    return 0;
} catch (const std::exception &error) {
    std::cerr << "client: " << error.what() << "\n";
    return 1;
}
