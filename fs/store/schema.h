/* MIOpen's schema, to the letter, as it stands in `sqlite_master`. */
#pragma once

#define MIOPEN_TABLE_SQL                                                                           \
    "CREATE TABLE `kern_db` (`id` INTEGER PRIMARY KEY ASC,`kernel_name` TEXT NOT NULL,"            \
    "`kernel_args` TEXT NOT NULL,`kernel_blob` BLOB NOT NULL,`kernel_hash` TEXT NOT NULL,"         \
    "`uncompressed_size` INT NOT NULL)"

#define MIOPEN_INDEX_SQL "CREATE UNIQUE INDEX `idx_kern_db` ON kern_db(kernel_name, kernel_args)"
