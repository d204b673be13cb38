"""C source for a preloaded library. Compile it with -DMAGIC=number, and perhaps -DONLY="text"."""

# Reports the filesystem of each path that holds ONLY to be of one type.
STATFS = """
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
#ifndef ONLY
#define ONLY ""
#endif
int statfs(const char *path, struct statfs *out)
{
    long result = syscall(SYS_statfs, path, out);
    if (strstr(path, ONLY))
        out->f_type = MAGIC;
    return (int)result;
}
int statfs64(const char *path, void *out) { return statfs(path, out); }
"""
