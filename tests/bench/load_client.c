/*
 * Loads or saves every kernel of STORE once, as MIOpen would, and prints the seconds for each.
 * It uses none of the product's code, and fails unless each load gives the right bytes.
 *
 *   load_client STORE once DATABASE         one connection, as before ROCm 6.2
 *   load_client STORE reopen DATABASE       a connection for each load, as since
 *   load_client STORE library LIB ARCH      through a stand-in for an embedded MIOpen
 *   load_client STORE keys                  from STORE itself, with no check but MIOpen's md5
 *   load_client STORE save DATABASE         into a user database that exists
 */
#include "client.h"

#include <bzlib.h>
#include <dlfcn.h>
#include <md5.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct bytes {
    char *data;
    unsigned size;
};

struct kernel {
    char *name, *source, *args;
    struct bytes code;
};

/* StandinRequest of tests/support/standin/api.h. Its function gives 0 for a hit with these bytes.
 */
struct request {
    const char *arch;
    size_t cu;
    const char *source, *args;
    bool is_text;
    const char *code;
    size_t code_size;
};

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        errx(1, "%s: %s", sqlite3_db_filename(db, "main"), sqlite3_errmsg(db));
    return statement;
}

static sqlite3 *open_store(const char *path, int flags)
{
    sqlite3 *db = NULL;
    if (sqlite3_open_v2(path, &db, flags, NULL) != SQLITE_OK)
        errx(1, "%s: %s", path, sqlite3_errmsg(db));
    sqlite3_stmt *columns = prepare(db, "PRAGMA table_info(kern_db)");
    while (sqlite3_step(columns) == SQLITE_ROW)
        continue;
    sqlite3_finalize(columns);
    return db;
}

static const char *text(sqlite3_stmt *row, int column)
{
    const char *value = (const char *)sqlite3_column_text(row, column);
    return value ? value : "";
}

/* The row starts with blob, hash and size. */
static struct bytes decode(sqlite3_stmt *row)
{
    char *blob = (char *)sqlite3_column_blob(row, 0);
    unsigned stored = (unsigned)sqlite3_column_bytes(row, 0);
    unsigned size = (unsigned)sqlite3_column_int(row, 2);
    if (!blob)
        errx(1, "a kernel is empty");
    struct bytes code = {checked(malloc(size ? size : stored)), size ? size : stored};
    if (!size)
        memcpy(code.data, blob, stored);
    else if (BZ2_bzBuffToBuffDecompress(code.data, &code.size, blob, stored, 0, 0) != BZ_OK)
        errx(1, "a blob is not bzip2");
    char hash[MD5_DIGEST_STRING_LENGTH];
    if (strcmp(MD5Data((const uint8_t *)code.data, code.size, hash), text(row, 1)) != 0)
        errx(1, "a kernel has the wrong md5");
    return code;
}

/* In the order of their hashes, which is neither the table's nor the index's. */
static size_t read_kernels(const char *path, bool with_code, struct kernel **kernels)
{
    sqlite3 *db = open_store(path, SQLITE_OPEN_READONLY);
    sqlite3_stmt *rows = prepare(db, "SELECT kernel_blob, kernel_hash, uncompressed_size, "
                                     "kernel_name, kernel_args FROM kern_db "
                                     "WHERE kernel_name GLOB '*.o' ORDER BY kernel_hash");
    size_t count = 0;
    for (; sqlite3_step(rows) == SQLITE_ROW; count++) {
        const char *name = text(rows, 3);
        *kernels = checked(reallocarray(*kernels, count + 1, sizeof **kernels));
        (*kernels)[count] = (struct kernel){
            checked(strdup(name)), checked(strndup(name, strlen(name) - 2)),
            checked(strdup(text(rows, 4))), with_code ? decode(rows) : (struct bytes){0}};
    }
    if (sqlite3_finalize(rows) != SQLITE_OK || count == 0)
        errx(1, "%s: cannot read any kernels", path);
    sqlite3_close(db);
    return count;
}

static void load(sqlite3 *db, const struct kernel *kernel)
{
    sqlite3_stmt *row = prepare(db, "SELECT kernel_blob, kernel_hash, uncompressed_size FROM "
                                    "kern_db WHERE (kernel_name = ?) AND (kernel_args = ?)");
    sqlite3_bind_text(row, 1, kernel->name, -1, SQLITE_STATIC);
    sqlite3_bind_text(row, 2, kernel->args, -1, SQLITE_STATIC);
    if (sqlite3_step(row) != SQLITE_ROW)
        errx(1, "%s: a miss", kernel->name);
    struct bytes code = decode(row);
    if (kernel->code.data &&
        (code.size != kernel->code.size || memcmp(code.data, kernel->code.data, code.size) != 0))
        errx(1, "%s: the wrong bytes", kernel->name);
    free(code.data);
    sqlite3_finalize(row);
}

static double time_database(const char *path, bool reopen, const struct kernel *kernels,
                            size_t count)
{
    double start = now();
    for (size_t i = 0; i < count;) {
        sqlite3 *db = open_store(path, SQLITE_OPEN_READONLY);
        do
            load(db, &kernels[i++]);
        while (!reopen && i < count);
        sqlite3_close(db);
    }
    return now() - start;
}

/* The statement is a transaction of its own. */
static void save(sqlite3 *db, const struct kernel *kernel)
{
    struct bytes code = kernel->code, blob = {checked(malloc(code.size)), code.size};
    char hash[MD5_DIGEST_STRING_LENGTH];
    MD5Data((const uint8_t *)code.data, code.size, hash);
    bool smaller =
        BZ2_bzBuffToBuffCompress(blob.data, &blob.size, code.data, code.size, 9, 0, 30) == BZ_OK;
    struct bytes stored = smaller ? blob : code;
    sqlite3_stmt *row = prepare(db, "INSERT OR REPLACE INTO kern_db VALUES(NULL, ?, ?, ?, ?, ?)");
    sqlite3_bind_text(row, 1, kernel->name, -1, SQLITE_STATIC);
    sqlite3_bind_text(row, 2, kernel->args, -1, SQLITE_STATIC);
    sqlite3_bind_blob(row, 3, stored.data, (int)stored.size, SQLITE_STATIC);
    sqlite3_bind_text(row, 4, hash, -1, SQLITE_STATIC);
    sqlite3_bind_int64(row, 5, smaller ? code.size : 0);
    if (sqlite3_step(row) != SQLITE_DONE)
        errx(1, "%s: %s", kernel->name, sqlite3_errmsg(db));
    sqlite3_finalize(row);
    free(blob.data);
}

static double time_saves(const char *path, const struct kernel *kernels, size_t count)
{
    double start = now();
    sqlite3 *db = open_store(path, SQLITE_OPEN_READWRITE);
    for (size_t i = 0; i < count; i++)
        save(db, &kernels[i]);
    double seconds = now() - start;
    sqlite3_close(db);
    return seconds;
}

static double time_library(const char *path, const char *arch, const struct kernel *kernels,
                           size_t count)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "miopenStandinGetKernel") : NULL;
    if (!symbol)
        errx(1, "%s", dlerror());
    int (*get_kernel)(const struct request *);
    memcpy(&get_kernel, &symbol, sizeof symbol);
    double start = now();
    for (const struct kernel *kernel = kernels; kernel < kernels + count; kernel++)
        if (get_kernel(&(struct request){arch, 304, kernel->source, kernel->args, false,
                                         kernel->code.data, kernel->code.size}) != 0)
            errx(1, "%s: a miss, or the wrong bytes", kernel->name);
    return now() - start;
}

int main(int argc, char **argv)
{
    bool library = argc == 5 && strcmp(argv[2], "library") == 0;
    bool reopen = argc == 4 && strcmp(argv[2], "reopen") == 0;
    bool keys = argc == 3 && strcmp(argv[2], "keys") == 0;
    bool saving = argc == 4 && strcmp(argv[2], "save") == 0;
    if (!library && !reopen && !keys && !saving && (argc != 4 || strcmp(argv[2], "once") != 0))
        errx(2, "usage: load_client STORE keys | once|reopen|save DATABASE | library LIB ARCH");
    static struct kernel *kernels; /* They last as long as the process. */
    size_t count = read_kernels(argv[1], !keys, &kernels);
    double seconds = library  ? time_library(argv[3], argv[4], kernels, count)
                     : saving ? time_saves(argv[3], kernels, count)
                              : time_database(argv[keys ? 1 : 3], reopen, kernels, count);
    printf("%.9f\n", seconds / (double)count);
    return 0;
}
