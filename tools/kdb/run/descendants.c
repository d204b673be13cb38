#include "kdb/run/descendants.h"

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

/* Fields of /proc/PID/stat, from 1. */
#define FIELD_STATE 3
#define FIELD_THREADS 20

/* A process that forks and exits during a scan is missed if process IDs wrap around just then. */
#define SCANS 2

uint64_t descendants_mark_for(const char *name)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_LOCKS, &limit);
    uint64_t half = (limit.rlim_max < INT_MAX ? limit.rlim_max : INT_MAX) / 2;
    return half ? half + digest_of(span_of(name), 0) % half : 0;
}

void descendants_take_mark(uint64_t mark)
{
    struct rlimit limit;
    if (mark && getrlimit(RLIMIT_LOCKS, &limit) == 0)
        setrlimit(RLIMIT_LOCKS, &(struct rlimit){mark, limit.rlim_max});
}

/* A process whose first thread has ended shows as a zombie while the others still run. */
static bool is_alive(pid_t pid)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[size > 0 ? size : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    if (!name_end)
        return false;
    struct span fields = span_skip(span_of(name_end), strlen(") "));
    bool is_zombie = span_starts(fields, "Z");
    for (int field = FIELD_STATE; field < FIELD_THREADS; field++)
        span_split(&fields, ' ');
    return !is_zombie || !span_starts(fields, "1 ");
}

static bool has_mark(pid_t pid, uint64_t mark)
{
    struct rlimit limit;
    return pid > 0 && prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0 && limit.rlim_cur == mark &&
           is_alive(pid);
}

static pid_t scan(uint64_t mark)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    pid_t found = 0;
    uint64_t pid;
    for (const struct dirent *item; !found && (item = readdir(processes));)
        if (text_number(span_of(item->d_name), 10, INT_MAX, &pid) && has_mark((pid_t)pid, mark))
            found = (pid_t)pid;
    closedir(processes);
    return found;
}

pid_t descendants_find(uint64_t mark, pid_t likely)
{
    pid_t found = mark && has_mark(likely, mark) ? likely : 0;
    for (int i = 0; mark && !found && i < SCANS; i++)
        found = scan(mark);
    return found;
}
