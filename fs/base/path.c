#include "base/path.h"

#include "base/owner.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

char *path_join(const char *directory, const char *name)
{
    return text_format("%s%s%s", directory, span_ends(span_of(directory), "/") ? "" : "/", name);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
}

char *path_absolute(const char *path)
{
    AUTO_BUFFER struct buffer out = {0};
    if (path[0] != '/') {
        AUTO_FREE char *here = getcwd(NULL, 0);
        if (!here)
            return NULL;
        buffer_add_text(&out, here[1] ? here : "");
    }
    /* The working directory has no links in it, so a leading ".." is safe to fold. */
    bool leading = true;
    for (struct span rest = span_of(path); rest.data && !out.failed;) {
        struct span part = span_split(&rest, '/');
        if (part.size == 0 || span_is(part, "."))
            continue;
        leading = leading && span_is(part, "..");
        if (!leading) {
            buffer_add_text(&out, "/");
            buffer_add(&out, part);
        } else if (out.size) {
            buffer_resize(&out, (size_t)(path_base(out.data) - out.data) - 1);
        }
    }
    if (out.size == 0)
        buffer_add_text(&out, "/");
    errno = ENOMEM;
    return out.failed ? NULL : STEAL(out.data);
}

bool path_is_under(const char *path, const char *directory)
{
    if (!directory)
        return false;
    size_t size = strlen(directory);
    while (size && directory[size - 1] == '/')
        size--;
    return strncmp(path, directory, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

bool path_has_extension(const char *path, const char *extension)
{
    size_t size = strlen(path), tail = strlen(extension);
    return size >= tail && strcasecmp(path + size - tail, extension) == 0;
}

/* The filesystem's magic number, or 0. `nearest` gets `path`, or its nearest ancestor that answers.
 */
static uint32_t filesystem_of(const char *path, char nearest[static PATH_MAX])
{
    snprintf(nearest, PATH_MAX, "%s", path);
    struct statfs status;
    while (statfs(nearest, &status) != 0) {
        char *slash = strrchr(nearest, '/');
        if (!slash || strcmp(nearest, "/") == 0)
            return 0;
        slash[slash == nearest] = '\0';
    }
    return (uint32_t)status.f_type;
}

bool path_is_on_fuse(const char *path)
{
    char nearest[PATH_MAX];
    return filesystem_of(path, nearest) == FUSE_SUPER_MAGIC;
}

static const char *distributed_kind(struct span type)
{
    static const struct {
        const char *type, *name;
    } kinds[] = {
        {"fuse.seaweedfs", "SeaweedFS"}, {"fuse.glusterfs", "GlusterFS"}, {"fuse.ceph", "CephFS"},
        {"fuse.ceph-fuse", "CephFS"},    {"fuse.juicefs", "JuiceFS"},     {"fuse.mfs", "MooseFS"},
        {"fuse.daos", "DAOS"},           {"fuse.quobyte", "Quobyte"},     {"fuse.sshfs", "SSHFS"},
        {"fuse.s3fs", "s3fs"},           {"fuse.gcsfuse", "gcsfuse"},     {"fuse.rclone", "rclone"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_is(type, kinds[i].type))
            return kinds[i].name;
    return NULL;
}

/* All FUSE filesystems have one magic number, so the mount table has to tell them apart. */
static const char *fuse_network_kind(const char *path)
{
    struct stat status;
    FILE *table = stat(path, &status) == 0 ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (!table)
        return NULL;
    char device[32];
    snprintf(device, sizeof device, "%u:%u", major(status.st_dev), minor(status.st_dev));
    const char *kind = NULL;
    AUTO_FREE char *line = NULL;
    for (size_t room = 0; !kind && getline(&line, &room, table) > 0;) {
        struct span fields = span_of(line);
        span_split(&fields, ' ');
        span_split(&fields, ' ');
        const char *dash = strstr(line, " - ");
        if (dash && span_is(span_split(&fields, ' '), device))
            kind = distributed_kind((struct span){dash + 3, strcspn(dash + 3, " ")});
    }
    fclose(table);
    return kind;
}

const char *path_network_kind(const char *path)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } kinds[] = {
        {0x6969, "NFS"},          {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
        {0x19830326, "BeeGFS"},   {0x00c36400, "CephFS"}, {0xff534d42, "SMB"},
        {0xfe534d42, "SMB"},      {0x517b, "SMB"},        {0x5346414f, "AFS"},
        {0x6b414653, "AFS"},      {0x01021997, "9P"},     {0xaad7aaea, "PanFS"},
        {0x20030528, "OrangeFS"}, {0x18031977, "WekaFS"},
    };
    char nearest[PATH_MAX];
    uint32_t magic = filesystem_of(path, nearest);
    if (magic == FUSE_SUPER_MAGIC)
        return fuse_network_kind(nearest);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].magic == magic)
            return kinds[i].name;
    return NULL;
}

bool path_inherit_owner(int fd, int directory_fd)
{
    if (geteuid() != 0)
        return true;
    struct stat file, directory;
    if (fstat(fd, &file) != 0 || fstat(directory_fd, &directory) != 0)
        return false;
    return file.st_uid != 0 || directory.st_uid == 0 ||
           fchown(fd, directory.st_uid, directory.st_gid) == 0;
}

bool path_sync_at(int directory_fd)
{
    AUTO_CLOSE int fd = openat(directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A directory that cannot be read cannot be synced, and some filesystems never sync one. */
    return fd < 0 ? errno == EACCES : fsync(fd) == 0 || errno == EINVAL;
}

bool path_sync_directory(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && path_sync_at(fd)) || fail_errno_at(err, path, "cannot sync");
}

static int enter_or_make(int parent, const char *name, int flags)
{
    flags |= O_DIRECTORY | O_CLOEXEC;
    int existing = openat(parent, name, flags | O_PATH);
    if (existing >= 0 || errno != ENOENT)
        return existing;
    if (mkdirat(parent, name, 0755) != 0)
        return errno == EEXIST ? openat(parent, name, flags | O_PATH) : -1;
    AUTO_CLOSE int made = openat(parent, name, flags | O_RDONLY | O_NOFOLLOW);
    bool ready = made >= 0 && path_inherit_owner(made, parent) && path_sync_at(parent);
    return ready ? steal_fd(&made) : -1;
}

static int make_each(const char *path, int flags, struct error *err)
{
    AUTO_FREE char *names = allocated(strdup(path), err);
    if (!names)
        return -1;
    AS_OWNER_OF(path);
    int fd = open(path[0] == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    char *position;
    for (char *name = strtok_r(names, "/", &position); name && fd >= 0;
         name = strtok_r(NULL, "/", &position)) {
        AUTO_CLOSE int parent = fd;
        fd = enter_or_make(parent, name, flags);
    }
    if (fd < 0)
        error_set_errno(err, path, "cannot make the directory");
    return fd;
}

int path_make_resolved(const char *path, struct error *err)
{
    return make_each(path, O_NOFOLLOW, err);
}

bool path_make_directories(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = make_each(path, 0, err);
    return fd >= 0;
}
