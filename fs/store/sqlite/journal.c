#include "store/sqlite/journal.h"

#include "base/cleanup.h"

#include <fcntl.h>

#define READ_VERSION_OFFSET 19
#define VERSION_WAL 2

bool journal_is_wal(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    unsigned char version = 0;
    return fd >= 0 && pread(fd, &version, 1, READ_VERSION_OFFSET) == 1 && version == VERSION_WAL;
}
