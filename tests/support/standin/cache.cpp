/* LoadBinary and SaveBinary. Their caller is in another file, so that they can be interposed. */
#include "library.h"

#include <cstdlib>
#include <filesystem>
#include <md5.h>
#include <stdexcept>

std::string standin::md5(const std::string &bytes)
{
    char text[MD5_DIGEST_STRING_LENGTH];
    return MD5Data(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(), text);
}

/* Every MIOpen with SQLite exports this, so it is no sign of an embedded build. */
extern "C" int miopen_sqlite3_memvfs_init()
{
    return 0;
}

#define VERSION "3.3.0.standin"

/* Text of MIOpen's that tells its version and its era. */
__attribute__((used)) static const char *const marks[] = {
    (", MIOpen version " VERSION),
    "MIOPEN_USER_DB_PATH",
#ifdef VERSIONED_CUSTOM_DIR
    "N6miopen17FilesystemCheckerE",
#endif
};

static std::string variable(const char *name)
{
    const char *value = std::getenv(name);
    return value ? value : "";
}

std::string standin::cache_directory()
{
    std::string directory = variable("MIOPEN_CUSTOM_CACHE_DIR");
    if (directory.empty())
        directory = variable("HOME") + "/.cache/miopen/" VERSION;
#ifdef VERSIONED_CUSTOM_DIR
    else
        directory += "/" VERSION;
#endif
    std::filesystem::create_directories(directory);
    return directory;
}

static bool is_disabled()
{
#ifdef NO_CACHE
    return true;
#else
    return variable("MIOPEN_DISABLE_CACHE") == "1";
#endif
}

#ifndef FILE_CACHE
static standin::Key key_of(const miopen::Target &target, std::size_t cu,
                           const miopen::Source &source,
                           const std::string &args IF_TEXT_FLAG(bool is_text))
{
    if (std::getenv("STANDIN_THROW"))
        throw std::runtime_error("the stand-in's own cache threw");
#if ROCM < 41
    const std::string &arch = target;
#else
    const std::string &arch = target.dbId;
#endif
#if ROCM < 61
    return {arch, cu, (is_text ? standin::md5(source) : source) + ".o", args};
#elif ROCM < 62
    return {arch, cu, source + ".o", args};
#else
    return {arch, cu, source.native() + ".o", args};
#endif
}

miopen::Code miopen::LoadBinary(const Target &target, std::size_t cu, const Source &source,
                                const std::string &args IF_TEXT_FLAG(bool is_text))
{
    if (is_disabled())
        return {};
    std::string code = standin::find(key_of(target, cu, source, args IF_TEXT_FLAG(is_text)));
    return {code.begin(), code.end()};
}

void miopen::SaveBinary(const Code &code, const Target &target, std::size_t cu,
                        const Source &source, const std::string &args IF_TEXT_FLAG(bool is_text))
{
    if (!is_disabled())
        standin::store(key_of(target, cu, source, args IF_TEXT_FLAG(is_text)),
                       {code.begin(), code.end()});
}
#else
Path miopen::LoadBinary(const Target &target, std::size_t, const Source &source,
                        const std::string &args)
{
    if (is_disabled())
        return {};
    Path top = standin::cache_directory();
    Path file = top / standin::md5(target.dbId + ":" + args) / source += ".o";
    return std::filesystem::exists(file) ? file : Path();
}

void miopen::SaveBinary(const Path &file, const Target &target, const Source &source,
                        const std::string &args)
{
    Path directory = file.parent_path() / standin::md5(target.dbId + ":" + args);
    std::filesystem::create_directories(directory);
    std::filesystem::rename(file, directory / source += ".o");
}
#endif
