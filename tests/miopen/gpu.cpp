// Stands in for the HIP runtime, and so for the GPU. No kernel runs: memory is the host's, and
// each launch takes the same made-up time.
//
//   STANDIN_GPU       gcnArchName; the default is an MI300X's, with HSA_XNACK=1 honoured
//   STANDIN_GPU_CU    the count of multiprocessors
//   STANDIN_EVENTS    a directory that gets each loaded module, and a line for each launch
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <elf.h>
#include <fstream>
#include <iterator>
#include <string>
#include <unistd.h>

namespace
{

constexpr size_t MEMORY = size_t{192} << 30;

std::string variable(const char *name, const std::string &otherwise)
{
    const char *value = getenv(name);
    return value ? value : otherwise;
}

int multiprocessors()
{
    return std::stoi(variable("STANDIN_GPU_CU", "304"));
}

void record(const std::string &name, const std::string &bytes)
{
    if (const char *events = getenv("STANDIN_EVENTS"))
        std::ofstream(events + ("/" + name), std::ios::app | std::ios::binary) << bytes;
}

template <typename Value> Value read(const char *bytes)
{
    Value value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

// HIP is not told a module's size. An ELF file ends with its section headers, and an offload
// bundle with its last entry.
size_t size_of(const char *image)
{
    if (memcmp(image, ELFMAG, SELFMAG) == 0) {
        auto header = read<Elf64_Ehdr>(image);
        return header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
    }
    const std::string magic = "__CLANG_OFFLOAD_BUNDLE__";
    if (strncmp(image, magic.c_str(), magic.size()) != 0)
        return 0;
    struct Entry {
        uint64_t offset, size, id_size;
    };
    size_t end = 0;
    const char *next = image + magic.size() + sizeof(uint64_t);
    for (auto left = read<uint64_t>(image + magic.size()); left; left--) {
        auto entry = read<Entry>(next);
        end = std::max(end, entry.offset + entry.size);
        next += sizeof entry + entry.id_size;
    }
    return end;
}

// MIOpen compares these with null, and passes them back.
template <typename Handle> hipError_t make(Handle *handle)
{
    static char object;
    *handle = reinterpret_cast<Handle>(&object);
    return hipSuccess;
}

hipError_t launch(hipFunction_t function)
{
    record("launches", reinterpret_cast<const char *>(function) + std::string("\n"));
    return hipSuccess;
}

} // namespace

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int)
{
    std::string xnack = variable("HSA_XNACK", "0") == "1" ? "+" : "-";
    *properties = {};
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s",
             variable("STANDIN_GPU", "gfx942:sramecc+:xnack" + xnack).c_str());
    properties->multiProcessorCount = multiprocessors();
    properties->warpSize = 64;
    properties->totalGlobalMem = MEMORY;
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int)
{
    *value = attribute == hipDeviceAttributeMultiprocessorCount ? multiprocessors()
             : attribute == hipDeviceAttributeWarpSize          ? 64
                                                                : 65536;
    return hipSuccess;
}

hipError_t hipGetDevice(int *device)
{
    *device = 0;
    return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t)
{
    *bytes = MEMORY;
    return hipSuccess;
}

hipError_t hipMemGetInfo(size_t *available, size_t *total)
{
    *available = *total = MEMORY;
    return hipSuccess;
}

hipError_t hipMalloc(void **pointer, size_t size)
{
    *pointer = calloc(1, size + 1);
    return *pointer ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipFree(void *pointer)
{
    free(pointer);
    return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned)
{
    return make(stream);
}

hipError_t hipEventCreate(hipEvent_t *event)
{
    return make(event);
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned)
{
    return make(event);
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t, hipEvent_t)
{
    *milliseconds = 0.5F;
    return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image)
{
    static std::atomic<int> count;
    size_t size = size_of(static_cast<const char *>(image));
    if (!size)
        return hipErrorInvalidImage;
    record("module." + std::to_string(getpid()) + "." + std::to_string(count++),
           {static_cast<const char *>(image), size});
    return make(module);
}

hipError_t hipModuleLoad(hipModule_t *module, const char *path)
{
    std::ifstream file(path, std::ios::binary);
    std::string image(std::istreambuf_iterator<char>(file), {});
    return image.size() < sizeof(Elf64_Ehdr) ? hipErrorInvalidImage
                                             : hipModuleLoadData(module, image.data());
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t, const char *name)
{
    *function = reinterpret_cast<hipFunction_t>(strdup(name));
    return hipSuccess;
}

extern "C" hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t, uint32_t, uint32_t,
                                               uint32_t, uint32_t, uint32_t, size_t, hipStream_t,
                                               void **, void **, hipEvent_t, hipEvent_t, uint32_t)
{
    return launch(function);
}

const char *hipGetErrorString(hipError_t)
{
    return "the stand-in for the GPU refused";
}
