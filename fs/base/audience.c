#include "base/audience.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL_ENTRIES_MAX 256

struct audience audience_intersect(struct audience a, struct audience b)
{
    if (!a.restricted || !b.restricted)
        return a.restricted ? a : b;
    return (struct audience){true, a.user == b.user ? a.user : NO_USER,
                             a.group == b.group ? a.group : NO_GROUP};
}

struct audience audience_of_mode(uid_t owner, gid_t group, mode_t mode, mode_t right)
{
    bool for_group = mode & right << 3;
    if (for_group && mode & right)
        return (struct audience){0};
    return (struct audience){true, owner, for_group ? group : NO_GROUP};
}

/* Clears the bits of a class if the file's ACL denies them to anybody in that class. */
static mode_t narrow_by_acl(const char *path, mode_t mode)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX];
    } acl;
    ssize_t size = lgetxattr(path, "system.posix_acl_access", &acl, sizeof acl);
    if (size < (ssize_t)sizeof acl.header)
        return size < 0 && errno == ERANGE ? mode & S_IRWXU : mode;
    for (size_t i = 0; i < ((size_t)size - sizeof acl.header) / sizeof *acl.entries; i++) {
        unsigned tag = le16toh(acl.entries[i].e_tag);
        mode_t denied = ~(mode_t)le16toh(acl.entries[i].e_perm) & S_IRWXO;
        if (tag == ACL_USER || tag == ACL_GROUP_OBJ)
            mode &= ~(denied << 3);
        else if (tag == ACL_GROUP)
            mode &= ~denied;
    }
    return mode;
}

static struct audience audience_of_status(const char *path, const struct stat *status, mode_t right)
{
    return audience_of_mode(status->st_uid, status->st_gid, narrow_by_acl(path, status->st_mode),
                            right);
}

bool audience_of_file(const char *real, const struct stamp *stamp, struct audience *audience)
{
    char path[PATH_MAX];
    struct stat status;
    if (snprintf(path, sizeof path, "%s", real) >= PATH_MAX || lstat(path, &status) != 0 ||
        status.st_dev != stamp->device || status.st_ino != stamp->inode)
        return false;
    struct audience readers = audience_of_status(path, &status, R_OK);
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode))
            return false;
        readers = audience_intersect(readers, audience_of_status(path, &status, X_OK));
    }
    *audience = readers;
    return true;
}
