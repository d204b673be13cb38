#include "store/formats/miopen_writer.h"

#include "store/formats/schema.h"
#include "store/internal.h"

#include <fcntl.h>

#define PAGE_SIZE_BYTES 4096
#define WRITE_VERSION_OFFSET 18 /* in SQLite's header: 1 with a journal, 2 with WAL */

struct export
{
    struct newfile *file;
    sqlite3_stmt *insert;
};

struct export *export_begin(const char *path, struct error *err)
{
    return export_begin_as(path, (struct newfile_rights){0}, err);
}

struct export *export_begin_as(const char *path, struct newfile_rights rights, struct error *err)
{
    static const char insert[] = "INSERT OR REPLACE INTO kern_db VALUES(NULL, ?1, ?2, ?3, ?4, ?5)";
    AUTO(cleanup_export) struct export *export = allocated(calloc(1, sizeof *export), err);
    if (!export)
        return NULL;
    export->file =
        newfile_begin(path, rights, PAGE_SIZE_BYTES, MIOPEN_TABLE_SQL ";" MIOPEN_INDEX_SQL, err);
    export->insert = export->file ? newfile_prepare(export->file, insert, err) : NULL;
    return export->insert ? STEAL(export) : NULL;
}

bool export_add(struct export *export, struct span name, struct span args, const struct blob *blob,
                struct error *err)
{
    if (!blob->info.hashed || (blob->codec != CODEC_RAW && blob->codec != CODEC_BZIP2))
        return fail_at(err, EINVAL, newfile_path(export->file),
                       "%.*s: MIOpen could not read this blob", SPAN_BRIEF(name));
    struct md5_text hash = md5_format(blob->info.md5);
    sqlite3_stmt *insert = export->insert;
    sql_bind_text(insert, 1, name);
    sql_bind_text(insert, 2, args);
    sql_bind_blob(insert, 3, buffer_span(&blob->bytes));
    sql_bind_text(insert, 4, span_of(hash.text));
    sqlite3_bind_int64(insert, 5, blob->codec == CODEC_RAW ? 0 : blob->info.size);
    return newfile_step(export->file, insert, err);
}

bool export_count(struct export *export, size_t *count, struct error *err)
{
    sqlite3_stmt *query = newfile_prepare(export->file, "SELECT count(*) FROM kern_db", err);
    if (!query)
        return false;
    if (sqlite3_step(query) != SQLITE_ROW)
        return fail_because(err, CAUSE_OUTPUT, EIO, "cannot write it: it does not read back") ||
               (error_at(err, newfile_path(export->file)), false);
    *count = (size_t)sqlite3_column_int64(query, 0);
    return newfile_step(export->file, query, err);
}

bool export_seal(struct export *export, struct error *err)
{
    return newfile_seal(export->file, err);
}

bool export_finish(struct export *export, struct error *err)
{
    return newfile_finish(export->file, err);
}

void export_close(struct export *export)
{
    if (export)
        newfile_close(export->file);
    free(export);
}

bool store_is_plain(const struct store *store)
{
    /* A live store has locks, which closing a descriptor would drop. */
    if (store->access != STORE_FROZEN || store->format != &miopen_format || !store->has_hashes)
        return false;
    AUTO_CLOSE int fd = open(store->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char version = 0;
    return fd >= 0 && pread(fd, &version, 1, WRITE_VERSION_OFFSET) == 1 && version == 1;
}
