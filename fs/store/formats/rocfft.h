/* How rocFFT's rows become keys. */
#pragma once

#include "store/sqlite/sql.h"

#define ROCFFT_KEY_COLUMNS "rowid, kernel_name, arch, hip_version, hex(generator_sum)"

/*
 * From a row that starts with those columns. The args are "arch=A hip_version=N generator_sum=HEX",
 * built in `args`. A part that is missing or too long leaves the key with no arch and no args.
 */
bool rocfft_read_key(sqlite3_stmt *statement, struct store_key *key, struct buffer *args,
                     struct error *err);
