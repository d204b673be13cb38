#include "store/sqlite/check.h"

#include "base/bounds.h"
#include "base/text.h"
#include "store/internal.h"

#include <bzlib.h>

/* Virtual tables, generated columns, and indexes on expressions or on part of a table. */
static const char *const runs_code_sql =
    "SELECT EXISTS (SELECT 1 FROM sqlite_master AS t WHERE type = 'table' AND CASE"
    " WHEN rootpage = 0 THEN 1 ELSE"
    " EXISTS (SELECT 1 FROM pragma_table_xinfo(t.name) WHERE hidden) OR"
    " EXISTS (SELECT 1 FROM pragma_index_list(t.name) AS i WHERE partial OR"
    "  EXISTS (SELECT 1 FROM pragma_index_xinfo(i.name) WHERE cid = -2)) END)";

static bool visit_lines(struct span text, damage_visitor *visit, void *context, struct error *err)
{
    while (text.data) {
        struct span line = span_split(&text, '\n');
        if (line.size && !span_is(line, "ok") && !span_starts(line, "*** in database") &&
            !visit(context, line, err))
            return false;
    }
    return true;
}

static bool run_check(struct connection *connection, damage_visitor *visit, void *context,
                      struct error *err)
{
    int64_t runs_code;
    if (!sql_number(connection, runs_code_sql, &runs_code, err))
        return false;
    /* The full check would evaluate the store's own expressions. */
    AUTO_FREE char *sql =
        runs_code ? text_format("PRAGMA quick_check(%s)", connection->store->format->table)
                  : strdup("PRAGMA integrity_check");
    AUTO(sql_finalize)
    sqlite3_stmt *statement = allocated(sql, err) ? sql_prepare_once(connection, sql, err) : NULL;
    if (!statement)
        return false;
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        struct span text;
        if (!sql_bytes(statement, 0, &text, err) || !visit_lines(text, visit, context, err))
            return false;
    }
    return result == SQLITE_DONE || sql_fail(connection, err);
}

static void drop_connection(struct connection **connection)
{
    connection_destroy(*connection);
}

bool check_integrity(struct store *store, damage_visitor *visit, void *context, struct error *err)
{
    /* Not from the pool, because of the settings: the check visits the index at random. */
    AUTO(drop_connection) struct connection *connection = connection_new(store, err);
    if (connection && connection_start(connection, err) &&
        sql_run(connection, "PRAGMA ignore_check_constraints=ON; PRAGMA cache_size=-16384", err) &&
        run_check(connection, visit, context, err))
        return true;
    if (err->cause != CAUSE_DAMAGED)
        return false;
    struct error damage = *err;
    return visit(context, span_of(damage.reason), err);
}

/* MIOpen converts each column to the type it expects, and takes the size as an upper bound. */
static bool judge_row(sqlite3_stmt *statement, enum verdict *verdict, struct error *err)
{
    const char *blob = sqlite3_column_blob(statement, 0);
    struct span code = {blob ? blob : "", (size_t)sqlite3_column_bytes(statement, 0)};
    int64_t declared = sqlite3_column_int64(statement, 2);
    AUTO_BUFFER struct buffer decoded = {0};
    if (declared != 0) {
        unsigned size = (unsigned)declared < OBJECT_MAX ? (unsigned)declared : OBJECT_MAX;
        char *room = buffer_reserve(&decoded, size);
        int status = room ? BZ2_bzBuffToBuffDecompress(room, &size, (char *)code.data,
                                                       (unsigned)code.size, 0, 0)
                          : BZ_MEM_ERROR;
        if (status != BZ_OK)
            return status != BZ_MEM_ERROR || fail_memory(err);
        code = (struct span){room, size};
    }
    struct span hash;
    if (!sql_bytes(statement, 1, &hash, err))
        return false;
    if (span_is(hash, md5_format(md5_of(code)).text))
        *verdict = code.size ? VERDICT_LOADS : VERDICT_MISSES;
    return true;
}

bool check_as_miopen(struct store *store, int64_t id, enum verdict *verdict, struct error *err)
{
    static const char *const sql =
        "SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db WHERE rowid = ?1";
    *verdict = VERDICT_THROWS;
    AUTO(pool_return) struct connection *connection = pool_take(store, err);
    AUTO(sql_finalize)
    sqlite3_stmt *statement = connection ? sql_prepare_once(connection, sql, err) : NULL;
    if (statement)
        sqlite3_bind_int64(statement, 1, id);
    if (statement && sql_step_to_row(connection, statement, err))
        return judge_row(statement, verdict, err);
    return err->code != ENOMEM;
}
