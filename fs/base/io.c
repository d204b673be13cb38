#include "base/io.h"

#include "base/lock.h"

#include <dirent.h>
#include <sys/syscall.h>

#define OWN_POSITION UINT64_MAX

bool io_write_at(int fd, uint64_t offset, struct span bytes)
{
    lock_check_io();
    for (size_t done = 0; done < bytes.size;) {
        struct span rest = span_skip(bytes, done);
        ssize_t written = offset == OWN_POSITION
                              ? write(fd, rest.data, rest.size)
                              : pwrite(fd, rest.data, rest.size, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

bool io_write(int fd, struct span bytes)
{
    return io_write_at(fd, OWN_POSITION, bytes);
}

void io_close_from(int first)
{
#ifdef SYS_close_range /* Linux 5.9 */
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    close(first); /* Makes room for the listing. */
    DIR *open_ones = opendir("/proc/self/fd");
    if (!open_ones) {
        for (long fd = sysconf(_SC_OPEN_MAX); fd > first; fd--)
            close((int)fd - 1);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(open_ones));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > first && fd != dirfd(open_ones))
            close(fd);
    }
    closedir(open_ones);
}
