/* MIOpen's schema, to the letter, as it stands in `sqlite_master`. */
#pragma once

#include "base/bounds.h"

#define MIOPEN_TABLE_SQL                                                                           \
    "CREATE TABLE `kern_db` (`id` INTEGER PRIMARY KEY ASC,`kernel_name` TEXT NOT NULL,"            \
    "`kernel_args` TEXT NOT NULL,`kernel_blob` BLOB NOT NULL,`kernel_hash` TEXT NOT NULL,"         \
    "`uncompressed_size` INT NOT NULL)"

#define MIOPEN_INDEX_SQL "CREATE UNIQUE INDEX `idx_kern_db` ON kern_db(kernel_name, kernel_args)"

/* A pack's, likewise. A reader accepts no other spelling: see docs/formats.md. */

#define PACK_APPLICATION_ID 0x6b64627a /* "kdbz" */
#define PACK_VERSION 1
#define PACK_DICTIONARY_MAX (4 * MIB)

#define PACK_KEYS_SQL                                                                              \
    "CREATE TABLE keys(id INTEGER PRIMARY KEY, arch TEXT, name TEXT, args INT, object INT, "       \
    "size INT, md5 BLOB)"
#define PACK_ARGS_SQL "CREATE TABLE args(id INTEGER PRIMARY KEY, text TEXT)"
#define PACK_OBJECTS_SQL "CREATE TABLE objects(id INTEGER PRIMARY KEY, frame BLOB)"
#define PACK_DICTIONARY_SQL "CREATE TABLE dictionary(size INT, frame BLOB)"
