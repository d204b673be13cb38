#include "store/sqlite/newfile.h"

#include "base/directory.h"
#include "base/path.h"
#include "base/text.h"
#include "store/sqlite/connection.h"

struct newfile {
    char *path;
    struct tmpfile tmp;
    sqlite3 *db;
    bool sealed;
};

/* `code` is an errno value, or 0 to take SQLite's words. */
static bool fail_writing(const struct newfile *file, int code, struct error *err)
{
    error_set(err, code ? code : EIO, file->path, "cannot write it: %s",
              code ? strerror(code) : sqlite3_errmsg(file->db));
    err->cause = CAUSE_OUTPUT;
    return false;
}

static bool fail_sql(const struct newfile *file, struct error *err)
{
    int code = sqlite3_errcode(file->db) == SQLITE_FULL ? ENOSPC : 0;
    if (sqlite3_errcode(file->db) == SQLITE_NOMEM)
        return fail_memory(err);
    if (sqlite3_errcode(file->db) == SQLITE_IOERR)
        sqlite3_file_control(file->db, "main", SQLITE_FCNTL_LAST_ERRNO, &code);
    if (sqlite3_errcode(file->db) == SQLITE_CANTOPEN)
        code = sqlite3_system_errno(file->db);
    return fail_writing(file, code, err);
}

static bool open_file(struct newfile *file, struct newfile_place place, struct error *err)
{
    AUTO_FREE char *directory =
        place.directory == AT_FDCWD ? path_directory(file->path) : strdup(".");
    return allocated(directory, err) &&
           (tmpfile_open(&file->tmp, place.directory, directory, place.rights) ||
            fail_writing(file, errno, err));
}

static bool open_database(struct newfile *file, unsigned page_size, const char *schema,
                          struct error *err)
{
    AUTO_FREE char *start = text_format("PRAGMA page_size=%u; PRAGMA journal_mode=OFF;"
                                        "PRAGMA temp_store=MEMORY; PRAGMA cache_size=-8192;"
                                        "PRAGMA synchronous=OFF; BEGIN; %s",
                                        page_size, schema);
    return allocated(start, err) &&
           ((connection_open_descriptor(file->tmp.fd, &file->db) == SQLITE_OK &&
             sqlite3_exec(file->db, start, NULL, NULL, NULL) == SQLITE_OK) ||
            fail_sql(file, err));
}

struct newfile *newfile_begin(struct newfile_place place, unsigned page_size, const char *schema,
                              struct error *err)
{
    struct newfile *file = allocated(malloc(sizeof *file), err);
    if (!file)
        return NULL;
    *file = (struct newfile){.path = allocated(strdup(place.path), err), .tmp = TMPFILE_NONE};
    if (file->path && open_file(file, place, err) && open_database(file, page_size, schema, err))
        return file;
    newfile_close(file);
    return NULL;
}

sqlite3_stmt *newfile_prepare(struct newfile *file, const char *sql, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_sql(file, err);
    return statement;
}

bool newfile_step(struct newfile *file, sqlite3_stmt *statement, struct error *err)
{
    bool done = sqlite3_step(statement) == SQLITE_DONE || fail_sql(file, err);
    sql_reset(&statement);
    return done;
}

bool newfile_number(struct newfile *file, const char *sql, size_t *number, struct error *err)
{
    sqlite3_stmt *query = newfile_prepare(file, sql, err);
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail_sql(file, err);
    *number = (size_t)sqlite3_column_int64(query, 0);
    return newfile_step(file, query, err);
}

bool newfile_seal(struct newfile *file, struct error *err)
{
    if (file->sealed)
        return true;
    if (sqlite3_exec(file->db, "COMMIT", NULL, NULL, NULL) != SQLITE_OK)
        return fail_sql(file, err);
    file->sealed = fsync(file->tmp.fd) == 0;
    return file->sealed || fail_writing(file, errno, err);
}

bool newfile_finish(struct newfile *file, struct error *err)
{
    return newfile_seal(file, err) && ((tmpfile_commit(&file->tmp, path_base(file->path)) &&
                                        directory_sync_at(file->tmp.directory)) ||
                                       fail_writing(file, errno, err));
}

void newfile_close(struct newfile *file)
{
    if (!file)
        return;
    for (sqlite3_stmt *statement; file->db && (statement = sqlite3_next_stmt(file->db, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(file->db);
    tmpfile_close(&file->tmp);
    free(file->path);
    free(file);
}

const char *newfile_path(const struct newfile *file)
{
    return file->path;
}
