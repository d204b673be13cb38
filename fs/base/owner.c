#include "base/owner.h"

#include "base/account.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Also what a user namespace shows for an id that it does not map. */
#define NOBODY 65534

bool owner_is_root(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return geteuid() == 0 && (syscall(SYS_capget, &header, sets) != 0 ||
                              sets[0].effective & (1 << CAP_DAC_OVERRIDE |
                                                   1 << CAP_DAC_READ_SEARCH | 1 << CAP_SETUID));
}

/* Root in a user namespace has no power over such an id, and meets it as any user would. */
static bool is_unmapped(unsigned id)
{
    char map[64] = "";
    AUTO_CLOSE int fd = id == NOBODY ? open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && read(fd, map, sizeof map - 1) > 0 && !strstr(map, " 4294967295");
}

struct owner owner_of_link(const struct stat *directory, const struct stat *file)
{
    /* The sticky bit stops others from renaming root's files, but not from hard-linking them. */
    bool hard = file->st_nlink > 1;
    bool open_to_others =
        directory->st_mode & (S_IWGRP | S_IWOTH) && (hard || !(directory->st_mode & S_ISVTX));
    struct owner owner = {directory->st_uid, directory->st_gid};
    if (!hard && file->st_uid != 0)
        owner = (struct owner){file->st_uid, file->st_gid};
    else if (owner.uid == 0 && open_to_others)
        owner = (struct owner){NOBODY, directory->st_mode & S_IWOTH ? NOBODY : owner.gid};
    return owner.uid != 0 && owner_is_root() && !is_unmapped(owner.uid) ? owner : (struct owner){0};
}

/* A file's group need not be one of its owner's: `chown user dir` leaves root's. */
static gid_t choose_group(const struct account_groups *groups, gid_t wanted)
{
    bool member = groups->count == 0 && wanted != 0;
    for (int i = 0; i < groups->count; i++)
        member |= groups->ids[i] == wanted;
    return member ? wanted : groups->count ? groups->ids[0] : NOBODY;
}

/* By system call, since libc's setgroups changes every thread. */
static bool swap_groups(struct acting *acting, const struct account_groups *groups)
{
    int count = getgroups(0, NULL);
    AUTO_FREE gid_t *own = count < 0 ? NULL : calloc((size_t)count + 1, sizeof *own);
    if (!own || getgroups(count, own) != count)
        return false;
    /* A group from outside the namespace, such as the GPU's, could never be taken back. */
    for (int i = 0; i < count; i++)
        if (is_unmapped(own[i]))
            return true;
    if (syscall(SYS_setgroups, groups->count, groups->ids) != 0)
        return count == 0;
    acting->group_count = count;
    acting->groups = STEAL(own);
    return true;
}

bool act_as(struct acting *acting, struct owner owner)
{
    if (owner.uid == 0 || !owner_is_root() || setfsuid((uid_t)-1) != 0 || is_unmapped(owner.uid))
        return true;
    struct account_groups groups = account_groups_of(owner.uid);
    gid_t gid = choose_group(&groups, owner.gid);
    /* The kernel clears this signal at each change of ids. */
    prctl(PR_GET_PDEATHSIG, &acting->death_signal);
    acting->active = true;
    bool swapped = swap_groups(acting, &groups);
    setfsgid(gid);
    setfsuid(owner.uid);
    if (swapped && (gid_t)setfsgid((gid_t)-1) == gid && (uid_t)setfsuid((uid_t)-1) == owner.uid)
        return true;
    errno = EPERM;
    return false;
}

bool act_as_owner_of(struct acting *acting, int directory_fd)
{
    struct stat status;
    return geteuid() != 0 || (fstat(directory_fd, &status) == 0 &&
                              act_as(acting, (struct owner){status.st_uid, status.st_gid}));
}

void acting_end(struct acting *acting)
{
    if (!acting->active)
        return;
    int saved = errno;
    setfsuid(0);
    setfsgid(getegid());
    if (acting->groups)
        syscall(SYS_setgroups, acting->group_count, acting->groups);
    prctl(PR_SET_PDEATHSIG, acting->death_signal);
    free(acting->groups);
    *acting = (struct acting){0};
    errno = saved;
}
