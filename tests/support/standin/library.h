/*
 * MIOpen's cache interface in the ROCm release that ROCM names (40, 54, 61 or 62), in the real
 * standard library types, so that the compiler decides each layout and symbol name.
 */
#pragma once

#include <string>
#include <vector>

#if defined(PATH_TS)
#include <experimental/filesystem>
using Path = std::experimental::filesystem::path;
#elif defined(PATH_BOOST)
namespace boost::filesystem
{
/* Boost's path is one string and nothing else. */
class path
{
    std::string text;

  public:
    path(const char *from) : text(from)
    {
    }
    const std::string &native() const
    {
        return text;
    }
};
} // namespace boost::filesystem
using Path = boost::filesystem::path;
#else
#include <filesystem>
using Path = std::filesystem::path;
#endif

namespace miopen
{

struct TargetProperties {
    std::string name;
    std::string dbId;
    bool xnack;
};

#if ROCM < 41
using Target = std::string;
#else
using Target = TargetProperties;
#endif

#if ROCM < 62
using Code = std::string;
using Source = std::string;
#else
using Code = std::vector<char>;
using Source = Path;
#endif

#if ROCM < 61
#define IF_TEXT_FLAG(...) , __VA_ARGS__
#else
#define IF_TEXT_FLAG(...)
#endif

#ifdef FILE_CACHE
/* This LoadBinary has the other one's symbol name, though it returns something else. */
Path LoadBinary(const Target &target, std::size_t cu, const Source &source,
                const std::string &args);
void SaveBinary(const Path &file, const Target &target, const Source &source,
                const std::string &args);
#else
Code LoadBinary(const Target &target, std::size_t cu, const Source &source,
                const std::string &args IF_TEXT_FLAG(bool is_text));
void SaveBinary(const Code &code, const Target &target, std::size_t cu, const Source &source,
                const std::string &args IF_TEXT_FLAG(bool is_text));
#endif

} // namespace miopen

/* Where a variant keeps kernels: memory.cpp or database.cpp. */
namespace standin
{

struct Key {
    std::string arch;
    std::size_t cu;
    std::string name;
    std::string args;
};

std::string md5(const std::string &bytes);

/* The user cache, which this makes. */
std::string cache_directory();

/* Empty for a miss. Both throw where MIOpen would. */
std::string find(const Key &key);
void store(const Key &key, const std::string &code);

} // namespace standin
