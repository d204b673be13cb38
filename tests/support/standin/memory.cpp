/* An embedded build's cache, which ends with the process. */
#include "library.h"

#include <map>
#include <mutex>
#include <tuple>

/*
 * Text that MIOpen has only when built with MIOPEN_EMBED_DB. It is all that marks such a library
 * once it is stripped: miopen_data() and the _binary_* symbols are not exported.
 */
__attribute__((used)) static const char *const embedded_marks[] = {
    "file:ignoredFilename?ptr=0x%p&sz=%lld",
    "Unknown database: ",
    " in internal file cache",
    "open memvfs: ",
};

static std::mutex lock;
static std::map<std::tuple<std::string, std::size_t, std::string, std::string>, std::string> rows;

std::string standin::find(const Key &key)
{
    std::lock_guard<std::mutex> guard(lock);
    auto row = rows.find({key.arch, key.cu, key.name, key.args});
    return row == rows.end() ? std::string() : row->second;
}

void standin::store(const Key &key, const std::string &code)
{
    std::lock_guard<std::mutex> guard(lock);
    rows[{key.arch, key.cu, key.name, key.args}] = code;
}
