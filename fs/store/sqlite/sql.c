#include "store/sqlite/sql.h"

#include "base/bounds.h"

sqlite3_file *sql_file(const struct connection *connection, int which)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(connection->db, "main", which, &file);
    return file && file->pMethods ? file : NULL;
}

static bool fail_system(const struct connection *connection, int code, struct error *err)
{
    bool telling = code == ENOSPC || code == EDQUOT || code == EFBIG || code == EACCES ||
                   code == EROFS || code == EMFILE || code == ENFILE || code == ENOMEM;
    /* A connection made during an `rm -rf` can get an empty WAL where its index has frames. */
    int otherwise = connection->pool && is_shared(connection->store) ? ESTALE : EIO;
    return fail_because(err, CAUSE_UNREADABLE, telling ? code : otherwise, "%s (%s)",
                        sqlite3_errstr(sqlite3_errcode(connection->db) == SQLITE_CANTOPEN
                                           ? SQLITE_CANTOPEN
                                           : SQLITE_IOERR),
                        strerror(code ? code : EIO));
}

/* SQLite reports a read(2) that failed with EIO as corruption. Salvage goes around both alike. */
static bool read_failed(const struct connection *connection, int which)
{
    sqlite3_file *file = connection->store->salvage ? NULL : sql_file(connection, which);
    int code = 0;
    if (file)
        file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &code);
    return code == EIO || code == ENXIO || code == ERANGE;
}

bool sql_fail(const struct connection *connection, struct error *err)
{
    int result = sqlite3_extended_errcode(connection->db);
    const char *message = sqlite3_errmsg(connection->db);
    if (result == SQLITE_IOERR_DELETE_NOENT || result == SQLITE_READONLY_DBMOVED)
        return fail(err, ESTALE, "it was removed while it was being written");
    switch (result == SQLITE_IOERR_NOMEM ? SQLITE_NOMEM : result & 0xff) {
    case SQLITE_NOMEM:
        return fail_memory(err);
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
    case SQLITE_PROTOCOL:
        return connection->interrupted ? refuse(err, EINTR)
                                       : fail(err, EBUSY, "another program holds its lock");
    case SQLITE_FULL:
        return fail(err, ENOSPC, "the disk is full" REMEDY "free some space and write again");
    case SQLITE_READONLY:
        return fail(err, EROFS, "%s", message);
    case SQLITE_TOOBIG:
        return fail_because(err, CAUSE_DAMAGED, EIO, "a row is larger than the limit of %zu MiB",
                            OBJECT_MAX / MIB);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return fail_system(connection, sqlite3_system_errno(connection->db), err);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        if (read_failed(connection, SQLITE_FCNTL_FILE_POINTER) ||
            read_failed(connection, SQLITE_FCNTL_JOURNAL_POINTER))
            return fail_system(connection, EIO, err);
        return fail_because(err, CAUSE_DAMAGED, EIO, "damaged database (%s)", message);
    default:
        return fail_because(err, CAUSE_UNREADABLE, EIO, "SQLite cannot use it (%s)", message);
    }
}

bool sql_run(struct connection *connection, const char *sql, struct error *err)
{
    return sqlite3_exec(connection->db, sql, NULL, NULL, NULL) == SQLITE_OK ||
           sql_fail(connection, err);
}

sqlite3_stmt *sql_prepare_once(struct connection *connection, const char *sql, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(connection->db, sql, -1, &statement, NULL) != SQLITE_OK)
        sql_fail(connection, err);
    return statement;
}

void sql_finalize(sqlite3_stmt *const *statement)
{
    sqlite3_finalize(*statement);
}

sqlite3_stmt *sql_prepare(struct connection *connection, const char *sql, struct error *err)
{
    size_t slot = 0;
    while (connection->prepared[slot].sql && connection->prepared[slot].sql != sql)
        if (++slot == STATEMENTS_MAX)
            return fail_null(err, ENOBUFS, "more than %d statements on one connection",
                             STATEMENTS_MAX);
    connection->prepared[slot].sql = sql;
    connection->last_prepared = slot;
    if (!connection->prepared[slot].statement)
        connection->prepared[slot].statement = sql_prepare_once(connection, sql, err);
    return connection->prepared[slot].statement;
}

void sql_reset(sqlite3_stmt *const *statement)
{
    if (!*statement)
        return;
    sqlite3_reset(*statement);
    sqlite3_clear_bindings(*statement);
}

bool sql_number(struct connection *connection, const char *sql, int64_t *number, struct error *err)
{
    /* A snapshot asks each question once, and a thousand of them should not keep the statements. */
    bool again = is_shared(connection->store);
    AUTO(sql_finalize) sqlite3_stmt *once = again ? NULL : sql_prepare_once(connection, sql, err);
    AUTO(sql_reset) sqlite3_stmt *statement = again ? sql_prepare(connection, sql, err) : once;
    if (!statement)
        return false;
    int result = sqlite3_step(statement);
    *number = result == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    return result == SQLITE_ROW || result == SQLITE_DONE || sql_fail(connection, err);
}

bool sql_step_to_row(struct connection *connection, sqlite3_stmt *statement, struct error *err)
{
    int result = sqlite3_step(statement);
    return result == SQLITE_ROW ||
           (result == SQLITE_DONE ? refuse(err, ESTALE) : sql_fail(connection, err));
}

sqlite3_stmt *sql_find(struct connection *connection, const char *sql, int64_t id,
                       struct error *err)
{
    AUTO(sql_reset) sqlite3_stmt *statement = sql_prepare(connection, sql, err);
    if (statement)
        sqlite3_bind_int64(statement, 1, id);
    return statement && sql_step_to_row(connection, statement, err) ? STEAL(statement) : NULL;
}

bool sql_bytes(sqlite3_stmt *statement, int column, struct span *bytes, struct error *err)
{
    *bytes = (struct span){NULL, 0};
    int type = sqlite3_column_type(statement, column);
    if (type != SQLITE_TEXT && type != SQLITE_BLOB)
        return true;
    const void *data = type == SQLITE_TEXT ? sqlite3_column_text(statement, column)
                                           : sqlite3_column_blob(statement, column);
    if (!data && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM)
        return fail_memory(err);
    *bytes = (struct span){data ? data : "", (size_t)sqlite3_column_bytes(statement, column)};
    return true;
}

/* A NULL pointer would bind NULL, where an empty value is meant. */
void sql_bind_text(sqlite3_stmt *statement, int index, struct span text)
{
    sqlite3_bind_text64(statement, index, text.data ? text.data : "", text.size, SQLITE_STATIC,
                        SQLITE_UTF8);
}

void sql_bind_blob(sqlite3_stmt *statement, int index, struct span bytes)
{
    sqlite3_bind_blob64(statement, index, bytes.data ? bytes.data : "", bytes.size, SQLITE_STATIC);
}
