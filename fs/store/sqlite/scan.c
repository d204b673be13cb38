#include "store/sqlite/scan.h"

/* Ids to try one by one after damage, before the steps start to double. */
#define PROBES_IN_A_ROW 4096

struct row_walk {
    struct scan *scan;
    row_reader *read_row;
    int64_t rows_left; /* damaged pages can form loops */
    int64_t last_id;
};

static bool walk_rows(struct row_walk *walk, sqlite3_stmt *statement, struct error *err)
{
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        if (walk->rows_left-- <= 0)
            return fail_because(err, CAUSE_DAMAGED, EIO, "damaged database (its pages repeat)");
        int64_t id = sqlite3_column_int64(statement, 0);
        walk->last_id = id > walk->last_id ? id : walk->last_id;
        if (!walk->read_row(statement, walk->scan, err))
            return false;
    }
    return result == SQLITE_DONE || sql_fail(walk->scan->connection, err);
}

static bool walk_by_id(struct row_walk *walk, const char *sql, struct error *err)
{
    AUTO(sql_finalize) sqlite3_stmt *statement = sql_prepare_once(walk->scan->connection, sql, err);
    if (!statement)
        return false;
    bool whole = true;
    int64_t from = walk->scan->after > 0 ? walk->scan->after + 1 : INT64_MIN;
    int64_t step = 1;
    unsigned misses = 0;
    while (true) {
        walk->last_id = INT64_MIN;
        sqlite3_reset(statement);
        sqlite3_bind_int64(statement, 1, from);
        if (walk_rows(walk, statement, err))
            return whole;
        whole = false;
        if (walk->last_id > from) {
            from = walk->last_id;
            misses = 0;
            step = 1;
        } else if (++misses > PROBES_IN_A_ROW && step < INT64_MAX / 2) {
            step *= 2;
        }
        if (from == INT64_MIN)
            from = 0;
        if (err->cause != CAUSE_DAMAGED || walk->rows_left-- <= 0 || from > INT64_MAX - step)
            return false;
        from += step;
    }
}

bool scan_rows(struct scan *scan, const char *by_index, const char *by_id, row_reader *read_row,
               struct error *err)
{
    struct connection *connection = scan->connection;
    struct stamp stamp = connection->store->opened;
    if (is_shared(connection->store))
        stamp_take(connection->store->path, &stamp);
    int64_t most_rows = (stamp.size + stamp.wal_size) / 8 + 2 * (int64_t)PROBES_IN_A_ROW;
    struct row_walk walk = {scan, read_row, .rows_left = most_rows};
    if (!by_index || scan->after > 0)
        return walk_by_id(&walk, by_id, err);

    AUTO(sql_finalize) sqlite3_stmt *statement = sql_prepare_once(connection, by_index, err);
    if (!statement)
        return false;
    bool whole = walk_rows(&walk, statement, err);
    if (whole ? !connection->store->salvage : err->cause != CAUSE_DAMAGED)
        return whole;
    walk.rows_left = most_rows;
    return walk_by_id(&walk, by_id, err) && whole;
}
