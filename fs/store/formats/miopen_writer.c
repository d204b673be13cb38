#include "store/formats/miopen_writer.h"

#include "store/schema.h"
#include "store/sqlite/sql.h"

#define PAGE_SIZE_BYTES 4096

struct miopen_writer {
    struct newfile *file;
    sqlite3_stmt *insert;
};

struct miopen_writer *miopen_writer_begin(struct newfile_place place, struct error *err)
{
    static const char insert[] = "INSERT OR REPLACE INTO kern_db VALUES(NULL, ?1, ?2, ?3, ?4, ?5)";
    AUTO(cleanup_miopen_writer)
    struct miopen_writer *writer = allocated(calloc(1, sizeof *writer), err);
    if (!writer)
        return NULL;
    writer->file =
        newfile_begin(place, PAGE_SIZE_BYTES, MIOPEN_TABLE_SQL ";" MIOPEN_INDEX_SQL, err);
    writer->insert = writer->file ? newfile_prepare(writer->file, insert, err) : NULL;
    return writer->insert ? STEAL(writer) : NULL;
}

bool miopen_writer_add(struct miopen_writer *writer, struct span name, struct span args,
                       const struct blob *blob, struct error *err)
{
    if (!blob->info.hashed || (blob->codec != CODEC_RAW && blob->codec != CODEC_BZIP2))
        return fail_at(err, EINVAL, newfile_path(writer->file),
                       "%.*s: MIOpen could not read this blob", SPAN_BRIEF(name));
    struct md5_text hash = md5_format(blob->info.md5);
    sqlite3_stmt *insert = writer->insert;
    sql_bind_text(insert, 1, name);
    sql_bind_text(insert, 2, args);
    sql_bind_blob(insert, 3, buffer_span(&blob->bytes));
    sql_bind_text(insert, 4, span_of(hash.text));
    sqlite3_bind_int64(insert, 5, blob->codec == CODEC_RAW ? 0 : blob->info.size);
    return newfile_step(writer->file, insert, err);
}

bool miopen_writer_count(struct miopen_writer *writer, size_t *count, struct error *err)
{
    return newfile_number(writer->file, "SELECT count(*) FROM kern_db", count, err);
}

bool miopen_writer_seal(struct miopen_writer *writer, struct error *err)
{
    return newfile_seal(writer->file, err);
}

bool miopen_writer_finish(struct miopen_writer *writer, struct error *err)
{
    return newfile_finish(writer->file, err);
}

void miopen_writer_close(struct miopen_writer *writer)
{
    if (writer)
        newfile_close(writer->file);
    free(writer);
}
