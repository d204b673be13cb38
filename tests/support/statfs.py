"""C source for a preloaded library. Compile it with -DMAGIC=number."""

# Reports every filesystem to be of one type. The kernel's own call fills in the rest.
STATFS = """
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
static int disguise(long result, void *out)
{
    ((struct statfs *)out)->f_type = MAGIC;
    return (int)result;
}
int statfs(const char *path, struct statfs *out)
{
    return disguise(syscall(SYS_statfs, path, out), out);
}
int statfs64(const char *path, void *out) { return statfs(path, out); }
"""
