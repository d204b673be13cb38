#include "base/fusermount.h"

#include "base/executable.h"
#include "base/text.h"

#include <sys/mman.h>
#include <sys/socket.h>

#define COMPLAINT_MAX 512

static char *find_in(const char *directories)
{
    char *found = directories ? executable_find_in(directories, "fusermount3") : NULL;
    return found || !directories ? found : executable_find_in(directories, "fusermount");
}

/* The system's first: mount(8) drops PATH, and a copy in a conda environment is not set-uid. */
char *fusermount_find(void)
{
    char *found = find_in(SYSTEM_PATH);
    return found ? found : find_in(getenv("PATH"));
}

/* -1 if the other end is closed first. */
static int receive_descriptor(int socket)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    while (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) < 0 && errno == EINTR)
        continue;
    int fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

/* The helper answers on `socket`, and `complaints` is its standard error. -1 sets errno. */
static pid_t start_helper(const char *const *words, int complaints, int socket)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    AUTO_FREE const char **environment = calloc(count + 2, sizeof *environment);
    if (!environment)
        return -1;
    environment[0] = "_FUSE_COMMFD=3";
    for (size_t i = 0; i < count; i++)
        environment[i + 1] = environ[i];
    return executable_start(words, environment, (int[]){-1, -1, complaints, socket});
}

int fusermount_mount(const char *mountpoint, const char *options, bool auto_unmount,
                     struct error *err)
{
    AUTO_FREE char *helper = fusermount_find();
    AUTO_CLOSE int complaints = helper ? memfd_create("complaints", MFD_CLOEXEC) : -1;
    /* FUSE 2 has to be told that the mount point may have files in it. */
    bool is_old = helper && !span_ends(span_of(helper), "3");
    AUTO_FREE char *all = text_format("%s%s", options, is_old ? ",nonempty" : "");
    int ends[2];
    if (complaints < 0 || !all || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set_errno(err, NULL, "cannot run fusermount");
        return -1;
    }
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t child = start_helper((const char *[]){helper, "-o", all, "--", mountpoint, NULL},
                               complaints, theirs);
    if (child < 0) {
        error_set_errno(err, NULL, "cannot run %s", helper);
        return -1;
    }
    close(steal_fd(&theirs));
    int device = receive_descriptor(ours);
    if (device >= 0 && auto_unmount)
        (void)steal_fd(&ours); /* The helper unmounts when this is closed. */
    else
        (void)executable_wait(child);
    AUTO_BUFFER struct buffer said = {0};
    if (device < 0) {
        (void)buffer_read_at(&said, complaints, 0, COMPLAINT_MAX);
        struct span lines = said.size ? buffer_span(&said) : span_of(helper);
        struct span first = span_split(&lines, '\n');
        error_set(err, EPERM, NULL, "the system refused the mount (%.*s)", (int)first.size,
                  first.data);
    }
    return device;
}

bool fusermount_unmount(const char *mountpoint)
{
    AUTO_FREE char *helper = fusermount_find();
    pid_t child = helper
                      ? executable_start((const char *[]){helper, "-uzq", "--", mountpoint, NULL},
                                         NULL, (int[]){-1, -1, -1, -1})
                      : -1;
    return child >= 0 && executable_wait(child);
}
