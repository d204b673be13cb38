/* A stock build's cache: the user database, then the system one, both opened on every call. */
#include "library.h"

#include <bzlib.h>
#include <cstdlib>
#include <dlfcn.h>
#include <memory>
#include <sqlite3.h>
#include <sstream>
#include <stdexcept>

namespace fs = std::filesystem;

namespace
{

class Database
{
    using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt *)>;
    fs::path path;
    std::unique_ptr<sqlite3, int (*)(sqlite3 *)> db{nullptr, sqlite3_close};

    void require(bool intact, const char *why = nullptr) const
    {
        if (!intact)
            throw std::runtime_error(path.native() + ": " + (why ? why : sqlite3_errmsg(db.get())));
    }

    Statement prepare(const char *sql, std::initializer_list<std::string> texts = {}) const
    {
        sqlite3_stmt *raw = nullptr;
        require(sqlite3_prepare_v2(db.get(), sql, -1, &raw, nullptr) == SQLITE_OK);
        int index = 0;
        for (const std::string &text : texts)
            sqlite3_bind_text64(raw, ++index, text.data(), text.size(), SQLITE_TRANSIENT,
                                SQLITE_UTF8);
        return {raw, sqlite3_finalize};
    }

    bool step(const Statement &statement) const
    {
        int status = sqlite3_step(statement.get());
        require(status == SQLITE_ROW || status == SQLITE_DONE);
        return status == SQLITE_ROW;
    }

    static std::string column(const Statement &row, int index)
    {
        auto data = static_cast<const char *>(sqlite3_column_blob(row.get(), index));
        return {data, data + sqlite3_column_bytes(row.get(), index)};
    }

  public:
    Database(fs::path file, bool is_system) : path(std::move(file))
    {
        sqlite3 *raw = nullptr;
        int flags = is_system ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
        int status = sqlite3_open_v2(path.c_str(), &raw, flags, nullptr);
        db.reset(raw);
        require(status == SQLITE_OK);
        sqlite3_busy_timeout(raw, 30000);
        if (!is_system) {
            /* Two processes that switch a new file at once get BUSY with no wait. */
            while (sqlite3_exec(raw, "PRAGMA journal_mode=WAL", nullptr, nullptr, nullptr) ==
                   SQLITE_BUSY)
                sqlite3_sleep(1);
            step(prepare("CREATE TABLE IF NOT EXISTS `kern_db` (`id` INTEGER PRIMARY KEY ASC,"
                         "`kernel_name` TEXT NOT NULL,`kernel_args` TEXT NOT NULL,"
                         "`kernel_blob` BLOB NOT NULL,`kernel_hash` TEXT NOT NULL,"
                         "`uncompressed_size` INT NOT NULL)"));
            step(prepare("CREATE UNIQUE INDEX IF NOT EXISTS `idx_kern_db` "
                         "ON kern_db(kernel_name, kernel_args)"));
        }
        int columns = 0;
        for (Statement info = prepare("PRAGMA table_info(kern_db)"); step(info);)
            columns++;
        require(columns >= 6, "kern_db is missing, or lacks columns");
    }

    /* True if there is a row, even an empty one: that ends the search. */
    bool find(const standin::Key &key, std::string &code) const
    {
        Statement row = prepare("SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db "
                                "WHERE (kernel_name = ?) AND (kernel_args = ?)",
                                {key.name, key.args});
        if (!step(row))
            return false;
        code = column(row, 0);
        if (auto size = static_cast<unsigned>(sqlite3_column_int64(row.get(), 2))) {
            std::string blob(size, '\0');
            blob.swap(code);
            require(BZ2_bzBuffToBuffDecompress(code.data(), &size, blob.data(),
                                               static_cast<unsigned>(blob.size()), 0, 0) == BZ_OK,
                    "the blob does not decompress");
            code.resize(size);
        }
        require(standin::md5(code) == column(row, 1), "the md5 is wrong");
        return true;
    }

    void store(const standin::Key &key, std::string code) const
    {
        auto size = static_cast<unsigned>(code.size());
        std::string blob(size, '\0');
        bool packed =
            BZ2_bzBuffToBuffCompress(blob.data(), &size, code.data(), size, 9, 0, 30) == BZ_OK;
        step(prepare("INSERT OR REPLACE INTO kern_db(kernel_name, kernel_args, kernel_blob, "
                     "kernel_hash, uncompressed_size) VALUES(?, ?, CAST(? AS BLOB), ?, ?)",
                     {key.name, key.args, packed ? blob.substr(0, size) : code, standin::md5(code),
                      std::to_string(packed ? code.size() : 0)}));
    }
};

fs::path variable(const char *name)
{
    const char *value = std::getenv(name);
    return value ? value : "";
}

std::string base_name(const standin::Key &key)
{
    std::ostringstream name;
    name << key.arch << (key.cu <= 64 ? "_" : "") << (key.cu <= 64 ? std::dec : std::hex) << key.cu;
    return name.str();
}

Database user_database(const standin::Key &key)
{
    return {fs::path(standin::cache_directory()) / (base_name(key) + ".ukdb"), false};
}

fs::path system_directory()
{
    fs::path directory = variable("MIOPEN_SYSTEM_DB_PATH");
    static const char anchor = 0;
    Dl_info self;
    if (directory.empty() && dladdr(&anchor, &self))
        directory = fs::canonical(self.dli_fname).parent_path().parent_path() / "share/miopen/db";
    return directory;
}

} // namespace

std::string standin::find(const Key &key)
{
    std::string code;
    if (user_database(key).find(key, code))
        return code;
    for (const std::string &name : {base_name(key), key.arch}) {
        fs::path file = system_directory() / (name + ".kdb");
        if (fs::exists(file)) {
            Database(file, true).find(key, code);
            break;
        }
    }
    return code;
}

void standin::store(const Key &key, const std::string &code)
{
    user_database(key).store(key, code);
}
