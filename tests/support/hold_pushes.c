/*
 * Preloaded into the driver, holds back each push into the page cache for as long as the file
 * $KDBFS_GATE is locked, and meanwhile appends a byte to that file.
 */
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    const struct fuse_out_header *header = iovec[0].iov_base;
    const char *path = getenv("KDBFS_GATE");
    if (path && iovec[0].iov_len == sizeof *header && header->error == FUSE_NOTIFY_STORE) {
        int gate = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (write(gate, "", 1) != 1 || flock(gate, LOCK_SH) != 0)
            abort();
        close(gate);
    }
    return syscall(SYS_writev, fd, iovec, count);
}
