#include "store/sqlite/newfile_vfs.h"

#include "base/cleanup.h"
#include "base/io.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#define VFS_NAME "kdbfs-descriptor"

struct descriptor_file {
    sqlite3_file base;
    int fd;
    int failure; /* an errno value */
};

static int failed(sqlite3_file *file, int result)
{
    ((struct descriptor_file *)file)->failure = errno;
    return result;
}

static int file_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
    ssize_t got = pread(((struct descriptor_file *)file)->fd, data, (size_t)size, offset);
    if (got < 0)
        return failed(file, SQLITE_IOERR_READ);
    memset((char *)data + got, 0, (size_t)(size - got));
    return got == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int file_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    return io_write_at(((struct descriptor_file *)file)->fd, (uint64_t)offset,
                       (struct span){data, (size_t)size})
               ? SQLITE_OK
               : failed(file, SQLITE_IOERR_WRITE);
}

static int file_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return ftruncate(((struct descriptor_file *)file)->fd, size) == 0
               ? SQLITE_OK
               : failed(file, SQLITE_IOERR_TRUNCATE);
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size)
{
    struct stat status;
    if (fstat(((struct descriptor_file *)file)->fd, &status) != 0)
        return failed(file, SQLITE_IOERR_FSTAT);
    *size = status.st_size;
    return SQLITE_OK;
}

/* Nobody else can see the file, and its owner syncs and closes it. */
static int file_nothing(sqlite3_file *file)
{
    (void)file;
    return 0;
}

static int file_ignore(sqlite3_file *file, int how)
{
    (void)how;
    return file_nothing(file);
}

static int file_is_reserved(sqlite3_file *file, int *reserved)
{
    *reserved = 0;
    return file_nothing(file);
}

static int file_control(sqlite3_file *file, int operation, void *value)
{
    if (operation != SQLITE_FCNTL_LAST_ERRNO)
        return SQLITE_NOTFOUND;
    *(int *)value = ((struct descriptor_file *)file)->failure;
    return SQLITE_OK;
}

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *granted)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = file_nothing,
        .xRead = file_read,
        .xWrite = file_write,
        .xTruncate = file_truncate,
        .xSync = file_ignore,
        .xFileSize = file_size,
        .xLock = file_ignore,
        .xUnlock = file_ignore,
        .xCheckReservedLock = file_is_reserved,
        .xFileControl = file_control,
        .xSectorSize = file_nothing,
        .xDeviceCharacteristics = file_nothing,
    };
    (void)vfs;
    file->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return SQLITE_CANTOPEN;
    *(struct descriptor_file *)file =
        (struct descriptor_file){{&methods}, .fd = (int)strtol(name, NULL, 10)};
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

/* There is no journal. */
static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs, (void)name, (void)flags;
    *exists = 0;
    return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync)
{
    (void)vfs, (void)name, (void)sync;
    return SQLITE_OK;
}

static int vfs_full_name(sqlite3_vfs *vfs, const char *name, int room, char *full)
{
    (void)vfs;
    snprintf(full, (size_t)room, "%s", name);
    return SQLITE_OK;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    const sqlite3_vfs *base = sqlite3_vfs_find("unix");
    if (!base)
        return;
    vfs = *base;
    vfs.zName = VFS_NAME;
    vfs.szOsFile = sizeof(struct descriptor_file);
    vfs.xOpen = vfs_open;
    vfs.xAccess = vfs_access;
    vfs.xDelete = vfs_delete;
    vfs.xFullPathname = vfs_full_name;
    sqlite3_vfs_register(&vfs, false);
}

int newfile_vfs_open(int fd, sqlite3 **db)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    char name[16];
    snprintf(name, sizeof name, "%d", fd);
    return sqlite3_open_v2(name, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, VFS_NAME);
}
