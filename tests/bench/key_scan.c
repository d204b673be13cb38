/*
 * The least that any mount must do: one thread reads every key of a store and takes its md5.
 * It uses none of the product's code. Prints the number of keys and a checksum of their hashes.
 */
#include <md5.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

static const char *query_for(const char *route)
{
    if (strcmp(route, "index") == 0)
        return "SELECT kernel_name, kernel_args FROM kern_db INDEXED BY idx_kern_db";
    if (strcmp(route, "table") == 0)
        return "SELECT kernel_name, kernel_args FROM kern_db NOT INDEXED";
    return NULL;
}

static unsigned hash_key(sqlite3_stmt *row)
{
    MD5_CTX context;
    MD5Init(&context);
    for (int column = 0; column < 2; column++) {
        const unsigned char *text = sqlite3_column_text(row, column);
        MD5Update(&context, text, (size_t)sqlite3_column_bytes(row, column));
    }
    unsigned char digest[MD5_DIGEST_LENGTH];
    MD5Final(digest, &context);
    return digest[0];
}

static int scan(sqlite3 *db, const char *query)
{
    sqlite3_stmt *rows = NULL;
    if (sqlite3_prepare_v2(db, query, -1, &rows, NULL) != SQLITE_OK)
        return SQLITE_ERROR;

    size_t count = 0;
    unsigned checksum = 0;
    for (; sqlite3_step(rows) == SQLITE_ROW; count++)
        checksum += hash_key(rows);
    printf("%zu %u\n", count, checksum);
    return sqlite3_finalize(rows);
}

int main(int argc, char **argv)
{
    const char *query = argc == 3 ? query_for(argv[1]) : NULL;
    if (!query) {
        fputs("usage: key_scan index|table STORE\n", stderr);
        return 2;
    }

    sqlite3 *db = NULL;
    int status = sqlite3_open_v2(argv[2], &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK)
        status = scan(db, query);
    if (status != SQLITE_OK)
        fprintf(stderr, "key_scan: %s: %s\n", argv[2], sqlite3_errmsg(db));
    sqlite3_close(db);
    return status == SQLITE_OK ? 0 : 1;
}
