#include "base/owner.h"

#include <linux/limits.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

bool owner_enter(const char *path)
{
    if (geteuid() != 0 || setfsuid((uid_t)-1) != 0)
        return false;
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s", path);
    struct stat status;
    while (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode)) {
        char *slash = strrchr(directory, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    if (status.st_uid == 0)
        return false;
    setfsgid(status.st_gid);
    setfsuid(status.st_uid);
    if (stat(directory, &status) == 0)
        return true;
    owner_leave(&(bool){true});
    return false;
}

void owner_leave(const bool *entered)
{
    if (!*entered)
        return;
    int saved = errno;
    setfsuid(0);
    setfsgid(getegid());
    errno = saved;
}
