#include "tuning/lock.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/md5.h"
#include "base/text.h"
#include "base/tmpfile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define LOCKS "miopen-lockfiles"
#define PATIENCE (5 * SECOND)
#define PAUSE (2 * MILLISECOND)
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

/* Every user's MIOpen shares that directory, so it and a lock are open to all, as MIOpen's are. */
static int open_lock(const char *parent, const char *name, bool make)
{
    struct error ignored;
    AUTO_CLOSE int top = directory_open(parent, false, &ignored);
    bool made = make && mkdirat(top, LOCKS, 0777) == 0;
    AUTO_CLOSE int locks = openat(top, LOCKS, O_RDONLY | O_DIRECTORY | OPEN_FLAGS);
    if (made)
        fchmod(locks, 0777);
    int fd = make ? openat(locks, name, O_RDWR | O_CREAT | O_EXCL | OPEN_FLAGS, 0777) : -1;
    if (fd >= 0)
        fchmod(fd, 0777);
    return fd >= 0 ? fd : openat(locks, name, O_RDWR | OPEN_FLAGS);
}

static bool take(int fd, int64_t deadline, struct error *err)
{
    const struct flock whole = {.l_type = F_WRLCK};
    while (fd >= 0 && fcntl(fd, F_SETLK, &whole) != 0 && (errno == EAGAIN || errno == EACCES)) {
        if (clock_steady() > deadline)
            return fail(err, EBUSY, "another program holds MIOpen's lock on it");
        if (!interrupt_sleep(PAUSE, err))
            return false;
    }
    return true;
}

bool tuning_lock(struct tuning_lock *lock, const struct tuning_directory *directory,
                 const char *name, bool make, struct error *err)
{
    AUTO_FREE char *usual = allocated(
        text_format("%s_%s.lock", md5_format(md5_of(span_of(directory->spelling))).text, name),
        err);
    if (!usual)
        return false;
    AUTO_FREE char *beside = text_format("%s/" LOCKS, directory->path);
    lock->fds[0] = open_lock(directory->temporary, usual, make);
    if (beside && access(beside, F_OK) == 0)
        lock->fds[1] = open_lock(directory->path, usual + MD5_DIGITS + 1, make);
    lock->in_use = make || lock->fds[0] >= 0 || lock->fds[1] >= 0;
    int64_t deadline = clock_steady() + PATIENCE;
    return take(lock->fds[0], deadline, err) && take(lock->fds[1], deadline, err);
}

void tuning_unlock(struct tuning_lock *lock)
{
    cleanup_close(&lock->fds[1]);
    cleanup_close(&lock->fds[0]);
}

bool tuning_stamp(int directory, const char *name)
{
    AUTO_FREE char *stamp = text_format("%s.time", name);
    AUTO_FREE char *now = text_format("%" PRId64, clock_steady());
    AUTO_TMPFILE(file);
    return stamp && now && tmpfile_open(&file, directory, ".", file_rights_inherited(directory)) &&
           io_write(file.fd, span_of(now)) && tmpfile_commit(&file, stamp);
}

bool tuning_stamp_is_ahead(int directory, const char *name)
{
    AUTO_FREE char *stamp = text_format("%s.time", name);
    AUTO_CLOSE int fd = stamp ? openat(directory, stamp, O_RDONLY | OPEN_FLAGS) : -1;
    AUTO_BUFFER struct buffer text = {0};
    uint64_t time;
    return fd >= 0 && buffer_read_at(&text, fd, 0, 32) &&
           text_number(buffer_span(&text), 10, INT64_MAX, &time) && (int64_t)time > clock_steady();
}
