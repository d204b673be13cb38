/* How a database file keeps its journal. Callable from any thread. */
#pragma once

#include "store/descriptor.h"

/* Whether the header of the file at the resolved `path` asks for a write-ahead log. */
static inline bool journal_is_wal(const char *path)
{
    enum {
        READ_VERSION_OFFSET = 19,
        VERSION_WAL = 2
    };
    struct stamp file;
    struct file_head head = {0};
    struct error ignored;
    return stamp_take(path, &file) && descriptor_read_head(path, &file, &head, &ignored) &&
           head.bytes[READ_VERSION_OFFSET] == VERSION_WAL;
}
