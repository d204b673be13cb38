#include "store/formats/perf_db.h"

#include "base/bounds.h"
#include "base/text.h"
#include "store/sqlite/foreign.h"

/* In the order of a key. */
#define NUMBERS                                                                                    \
    "spatial_dim,in_channels,in_h,in_w,in_d,fil_h,fil_w,fil_d,out_channels,batchsize,pad_h,pad_w," \
    "pad_d,conv_stride_h,conv_stride_w,conv_stride_d,dilation_h,dilation_w,dilation_d,bias,"       \
    "group_count"
#define TEXTS "layout,data_type,direction"
#define COLUMNS NUMBERS "," TEXTS
#define VALUES                                                                                     \
    "?1,?2,?3,?4,?5,?6,?7,?8,?9,?10,?11,?12,?13,?14,?15,?16,?17,?18,?19,?20,?21,?22,?23,?24"
#define CONFIG_ID "(SELECT id FROM config WHERE (" COLUMNS ") = (" VALUES "))"
#define FROM " FROM perf_db LEFT JOIN config ON config.id = perf_db.config ORDER BY perf_db.rowid"

/* A query's columns count from 0, and a statement's parameters from 1, in this order. */
enum field {
    LAYOUT = 21,
    DATA_TYPE,
    DIRECTION,
    SOLVER,
    PARAMS,
    ARCH,
    CUS,
    FIELDS
};

static bool count_tables(struct foreign *file, int64_t *count, struct error *err)
{
    return sql_number(file->connection,
                      "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND "
                      "name IN ('config', 'perf_db')",
                      count, err);
}

bool perf_db_probe(const char *path)
{
    struct error ignored;
    AUTO(foreign_close) struct foreign file = {0};
    int64_t tables;
    return foreign_open(&file, path, FOREIGN_SNAPSHOT, &ignored) &&
           count_tables(&file, &tables, &ignored) && tables == 2;
}

/* Untrusted files may compute a column, or make a join quadratic by leaving `id` unindexed. */
static bool check_shape(struct foreign *file, bool *has_arch, struct error *err)
{
    int64_t arch, computed, keyed;
    if (!sql_number(file->connection,
                    "SELECT count(*) FROM pragma_table_xinfo('perf_db') WHERE name = 'arch'", &arch,
                    err) ||
        !sql_number(file->connection,
                    "SELECT (SELECT count(*) FROM pragma_table_xinfo('perf_db') WHERE hidden) + "
                    "(SELECT count(*) FROM pragma_table_xinfo('config') WHERE hidden)",
                    &computed, err) ||
        !sql_number(file->connection,
                    "SELECT sum(pk) = 1 AND sum(pk AND name = 'id') FROM "
                    "pragma_table_xinfo('config')",
                    &keyed, err))
        return false;
    *has_arch = arch;
    return (keyed && !computed) ||
           fail_because(err, CAUSE_NO_TABLE, EINVAL, "its tables are not those that MIOpen makes");
}

static void add_field(struct buffer *lines, sqlite3_stmt *row, int column, const char *before,
                      const char *refused)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    size_t size = (size_t)sqlite3_column_bytes(row, column);
    buffer_add_text(lines, before);
    size_t start = lines->size;
    buffer_add(lines, text ? (struct span){text, size} : span_of("\1"));
    for (size_t i = start; i < lines->size; i++)
        if (text_is_control(lines->data[i]) || strchr(refused, lines->data[i]))
            lines->data[i] = '\1';
}

static bool read_rows(struct foreign *file, size_t limit, struct buffer *lines, struct error *err)
{
    int64_t tables;
    bool has_arch;
    if (!count_tables(file, &tables, err))
        return false;
    /* MIOpen makes them one after the other. */
    if (tables < 2)
        return sql_number(file->connection,
                          "SELECT count(*) FROM sqlite_master WHERE tbl_name != 'config'", &tables,
                          err) &&
               (!tables || fail_because(err, CAUSE_NO_TABLE, EINVAL,
                                        "an SQLite database without MIOpen's tuning tables"));
    if (!check_shape(file, &has_arch, err))
        return false;
    AUTO(sql_finalize)
    sqlite3_stmt *row =
        sql_prepare_once(file->connection,
                         has_arch ? "SELECT " COLUMNS ",solver,params,arch,num_cu" FROM
                                  : "SELECT " COLUMNS ",solver,params" FROM,
                         err);
    if (!row)
        return sqlite3_errcode(file->connection->db) == SQLITE_ERROR &&
               fail_because(err, CAUSE_NO_TABLE, EINVAL,
                            "its tables lack a column that MIOpen has had since ROCm 3.5 (%s)",
                            sqlite3_errmsg(file->connection->db));
    while (sql_step_to_row(file->connection, row, err)) {
        for (int i = 0; i <= DIRECTION; i++)
            add_field(lines, row, i, i ? "x" : "", "=@");
        for (int i = ARCH; has_arch && i <= CUS; i++)
            add_field(lines, row, i, "@", "=@");
        add_field(lines, row, SOLVER, "=", ":;");
        add_field(lines, row, PARAMS, ":", ";");
        buffer_add_text(lines, "\n");
        if (!buffer_ok(lines, err))
            return false;
        if (lines->size > limit)
            return fail(err, EFBIG, "its records pass the limit of %zu MiB", limit / MIB);
    }
    return sqlite3_errcode(file->connection->db) == SQLITE_DONE;
}

bool perf_db_read(const char *path, size_t limit, struct buffer *lines, struct error *err)
{
    AUTO(foreign_close) struct foreign file = {0};
    bool read =
        foreign_open(&file, path, FOREIGN_SNAPSHOT, err) && read_rows(&file, limit, lines, err);
    if (file.connection && !foreign_is_unchanged(&file))
        read = fail(err, ESTALE, "it changed while it was being read" REMEDY "try again");
    if (!read)
        error_at(err, path);
    return read;
}

static bool make_tables(struct foreign *file, bool has_arch, struct error *err)
{
    AUTO_BUFFER struct buffer sql = {0};
    buffer_add_text(&sql, "CREATE TABLE IF NOT EXISTS config (id INTEGER PRIMARY KEY ASC");
    int column = 0;
    for (struct span rest = span_of(TEXTS "," NUMBERS); rest.data; column++) {
        struct span name = span_split(&rest, ',');
        buffer_printf(&sql, ",%.*s %s NOT NULL", SPAN_BRIEF(name), column < 3 ? "TEXT" : "INT");
    }
    buffer_printf(&sql,
                  ");CREATE UNIQUE INDEX IF NOT EXISTS idx_config ON config(" TEXTS "," NUMBERS ");"
                  "CREATE TABLE IF NOT EXISTS perf_db (id INTEGER PRIMARY KEY ASC,"
                  "solver TEXT NOT NULL,config INTEGER NOT NULL,%sparams TEXT NOT NULL);"
                  "CREATE UNIQUE INDEX IF NOT EXISTS idx_perf_db ON perf_db(solver,config%s)",
                  has_arch ? "arch TEXT NOT NULL,num_cu INTEGER NOT NULL," : "",
                  has_arch ? ",arch,num_cu" : "");
    return buffer_ok(&sql, err) && sql_run(file->connection, sql.data, err);
}

/* A data type may hold an "x" itself, as INT8x4 does. */
static bool split_key(struct span key, struct span fields[static FIELDS])
{
    struct span rest = span_split(&key, '@');
    fields[ARCH] = span_split(&key, '@');
    fields[CUS] = key;
    for (int i = 0; i <= LAYOUT; i++)
        fields[i] = span_split(&rest, 'x');
    if (rest.size < 3 || rest.data[rest.size - 2] != 'x')
        return false;
    fields[DATA_TYPE] = span_head(rest, rest.size - 2);
    fields[DIRECTION] = span_skip(rest, rest.size - 1);
    return true;
}

/* The columns' affinity turns the digits into numbers. */
static bool run_with(struct foreign *file, const char *sql, const struct span fields[static FIELDS],
                     struct error *err)
{
    AUTO(sql_reset) sqlite3_stmt *statement = sql_prepare(file->connection, sql, err);
    for (int i = 0; statement && i < sqlite3_bind_parameter_count(statement); i++)
        sql_bind_text(statement, i + 1, fields[i]);
    return statement && foreign_step(file, statement, err);
}

static bool make_change(struct foreign *file, bool has_arch, const struct perf_change *change,
                        struct error *err)
{
    struct span fields[FIELDS] = {[SOLVER] = change->solver, [PARAMS] = change->params};
    if (!split_key(change->key, fields) || has_arch != (fields[CUS].data != NULL))
        return fail(err, EINVAL, "its tables cannot hold the key %.*s", SPAN_BRIEF(change->key));
    if (!change->params.data)
        return run_with(file,
                        has_arch ? "DELETE FROM perf_db WHERE config = " CONFIG_ID
                                   " AND solver = ?25 AND arch = ?27 AND num_cu = ?28"
                                 : "DELETE FROM perf_db WHERE config = " CONFIG_ID
                                   " AND solver = ?25",
                        fields, err);
    return run_with(file, "INSERT OR IGNORE INTO config(" COLUMNS ") VALUES(" VALUES ")", fields,
                    err) &&
           run_with(file,
                    has_arch ? "INSERT OR IGNORE INTO perf_db(config,solver,params,arch,num_cu) "
                               "VALUES(" CONFIG_ID ",?25,?26,?27,?28)"
                             : "INSERT OR IGNORE INTO perf_db(config,solver,params) "
                               "VALUES(" CONFIG_ID ",?25,?26)",
                    fields, err);
}

bool perf_db_change(const char *path, const struct perf_change *changes, size_t count,
                    struct error *err)
{
    AUTO(foreign_close) struct foreign file = {0};
    bool has_arch = count && memchr(changes[0].key.data, '@', changes[0].key.size);
    bool done = foreign_open(&file, path, FOREIGN_CREATE, err) &&
                sql_run(file.connection, "BEGIN IMMEDIATE", err) &&
                make_tables(&file, has_arch, err) && check_shape(&file, &has_arch, err);
    for (size_t i = 0; done && i < count; i++)
        done = make_change(&file, has_arch, &changes[i], err);
    if (done && sql_run(file.connection, "COMMIT", err))
        return true;
    error_at(err, path);
    return false;
}
