"""A library to preload, which makes a local filesystem pass for another kind."""

from support import run

NFS, GPFS, WEKAFS = 0x6969, 0x47504653, 0x18031977

# Reports the filesystem of each path that holds ONLY to be of one type.
STATFS = """
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
int statfs(const char *path, struct statfs *out)
{
    long result = syscall(SYS_statfs, path, out);
    if (strstr(path, ONLY))
        out->f_type = MAGIC;
    return (int)result;
}
int statfs64(const char *path, void *out) { return statfs(path, out); }
"""


def build_statfs(output, magic, only=""):
    run("cc", "-shared", "-fPIC", f"-DMAGIC={magic}", f'-DONLY="{only}"', "-xc", "-", "-o", output,
        input=STATFS)
    return output
