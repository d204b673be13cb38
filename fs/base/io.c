#include "base/io.h"

#include "base/lock.h"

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
