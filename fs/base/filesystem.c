#include "base/filesystem.h"

#include "base/cleanup.h"
#include "base/mounts.h"

#include <linux/limits.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#ifndef FUSE_SUPER_MAGIC /* in the headers from Linux 5.17 */
#define FUSE_SUPER_MAGIC 0x65735546
#endif

/* The magic number, or 0. `nearest` gets `path`, or its nearest ancestor that answers. */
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

uint32_t filesystem_magic(const char *path)
{
    char nearest[PATH_MAX];
    return filesystem_of(path, nearest);
}

bool filesystem_is_fuse(const char *path)
{
    return filesystem_magic(path) == FUSE_SUPER_MAGIC;
}

/* All FUSE filesystems have one magic number, so the mount table has to tell them apart. */
static const char *fuse_network_kind(const char *path)
{
    static const struct {
        const char *type, *name;
    } kinds[] = {
        {"fuse.seaweedfs", "SeaweedFS"}, {"fuse.glusterfs", "GlusterFS"}, {"fuse.ceph", "CephFS"},
        {"fuse.ceph-fuse", "CephFS"},    {"fuse.juicefs", "JuiceFS"},     {"fuse.mfs", "MooseFS"},
        {"fuse.daos", "DAOS"},           {"fuse.quobyte", "Quobyte"},     {"fuse.sshfs", "SSHFS"},
        {"fuse.s3fs", "s3fs"},           {"fuse.gcsfuse", "gcsfuse"},     {"fuse.rclone", "rclone"},
    };
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    struct mount_info mount = mounts_of_device(status.st_dev);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(mount.type, kinds[i].type) == 0)
            return kinds[i].name;
    return NULL;
}

const char *filesystem_network_kind(const char *path)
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
