#include "base/flock.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/interrupt.h"

#include <fcntl.h>
#include <sys/file.h>

#define PAUSE (2 * MILLISECOND)

static bool take(int fd, int kind, int64_t deadline, struct error *err)
{
    while (fd >= 0 && flock(fd, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        if (clock_steady() > deadline ? !refuse(err, EBUSY) : !interrupt_sleep(PAUSE, err))
            return false;
    return true;
}

bool flock_take(int fd, int64_t deadline, struct error *err)
{
    return take(fd, LOCK_EX, deadline, err);
}

bool flock_share(int fd, int64_t deadline, struct error *err)
{
    return take(fd, LOCK_SH, deadline, err);
}

int flock_open(const char *path)
{
    return path ? safe_open(path, O_RDONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666) : -1;
}
