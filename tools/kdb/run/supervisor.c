#include "kdb/run/supervisor.h"

#include "base/bounds.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/filesystem.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "kdb/run/identity.h"
#include "miopen/places.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define SOCKET_FD 3 /* to kdb; in the driver, its --ready-fd */
#define DESCRIPTORS_MAX 8
#define POLL_MS 200
#define DETACH_AFTER SECOND
#define KILL_AFTER                                                                                 \
    ((LOCK_WAIT_SECONDS + 10) * SECOND) /* a last save may wait for MIOpen's lock                  \
                                         */
#define KILL_WAIT (10 * SECOND)
#define INTERRUPTED_WAIT (DETACH_AFTER + SECOND / 2)

struct driver_process {
    const char *mountpoint;
    pid_t pid;
    int output, ready; /* pipes from its standard error and its --ready-fd; -1 once closed */
    bool mounted;
    struct buffer messages; /* held back until then: if it fails, kdb meets the same trouble */
};

/* Its path has nothing that LD_PRELOAD would misread. */
static char *make_scratch(struct error *err)
{
    const char *const parents[] = {places_variable("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        AUTO_FREE char *parent = parents[i] ? realpath(parents[i], NULL) : NULL;
        if (!parent || strpbrk(parent, " :$") || filesystem_network_kind(parent))
            continue;
        AUTO_FREE char *path = path_join(parent, "kdb-run.XXXXXX");
        if (path && mkdtemp(path))
            return STEAL(path);
    }
    return fail_null(err, EACCES,
                     "cannot make a directory in /tmp, /var/tmp or /dev/shm" REMEDY
                     "set TMPDIR to a local one with no space, ':' or '$' in its path");
}

static int remove_item(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

/* Leaves alone whatever is mounted inside. */
static void remove_scratch(const char *scratch)
{
    nftw(scratch, remove_item, DESCRIPTORS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void add_option(struct buffer *options, const char *name, const char *value)
{
    buffer_printf(options, "%s%s=", options->size ? "," : "", name);
    for (; *value; value++)
        buffer_printf(options, "%s%c", strchr(",\\", *value) ? "\\" : "", *value);
}

static _Noreturn void exec_driver(const struct run_config *config, const struct source_spec *source,
                                  const char *mountpoint)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    struct buffer options = {0};
    add_option(&options, "userdb", config->databases);
    if (config->sysdb)
        add_option(&options, "sysdb", config->sysdb);
    const char *program = identity_own_file("kdbfs", NULL), *text = source_spec_print(source);
    if (text && !options.failed)
        execlp(program ? program : "kdbfs", "kdbfs", "-f", "--quiet", "--ready-fd", "3", "-o",
               options.data, "--", text, mountpoint, (char *)NULL);
    dprintf(SOCKET_FD, "cannot run kdbfs: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void start_driver(struct driver_process *driver, const struct run_config *config,
                         const struct source_spec *source)
{
    int output[2], ready[2];
    if (mkdir(driver->mountpoint, 0700) != 0 || pipe2(output, O_CLOEXEC) != 0 ||
        pipe2(ready, O_CLOEXEC) != 0 || (driver->pid = fork()) < 0) {
        dprintf(SOCKET_FD, "cannot start kdbfs: %s\n", strerror(errno));
        return;
    }
    if (driver->pid == 0) {
        dup2(output[1], STDERR_FILENO);
        dup2(ready[1], SOCKET_FD);
        exec_driver(config, source, driver->mountpoint);
    }
    close(output[1]);
    close(ready[1]);
    driver->output = output[0];
    driver->ready = ready[0];
}

/* Takes in the driver's next words, if they come in time. False once kdb has closed `socket`. */
static bool relay(struct driver_process *driver, int socket, int milliseconds)
{
    struct pollfd watched[] = {
        {driver->output, POLLIN, 0}, {driver->ready, POLLIN, 0}, {socket, POLLIN, 0}};
    char text[PIPE_BUF];
    struct span verdict = {0};
    poll(watched, COUNT_OF(watched), milliseconds);
    if (watched[0].revents) {
        ssize_t size = read(driver->output, text, sizeof text);
        if (size > 0)
            buffer_add(&driver->messages, (struct span){text, (size_t)size});
        else
            close(steal_fd(&driver->output));
    } else if (watched[1].revents) {
        ssize_t size = read(driver->ready, text, sizeof text);
        close(steal_fd(&driver->ready));
        driver->mounted = size == 1;
        verdict = size > 0 ? (struct span){text, (size_t)size}
                           : span_of("kdbfs ended before the mount answered\n");
    }
    /* Its warnings come before kdb's first line. */
    if (driver->mounted) {
        io_write(STDERR_FILENO, buffer_span(&driver->messages));
        buffer_free(&driver->messages);
    }
    io_write(SOCKET_FD, verdict);
    return !watched[2].revents;
}

/* For a driver that is stuck or was killed. Only root can do it without help. */
static void force_unmount(const char *mountpoint)
{
    if (rmdir(mountpoint) == 0 || errno != EBUSY || umount2(mountpoint, MNT_DETACH) == 0)
        return;
    pid_t helper = fork();
    if (helper == 0) {
        execlp("fusermount3", "fusermount3", "-uzq", mountpoint, (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    if (helper > 0)
        waitpid(helper, NULL, 0);
}

static void signal_until(struct driver_process *driver, int64_t deadline)
{
    /* Sent again, since a driver that has only just started still ignores it, as we do. */
    while (driver->output >= 0 && clock_steady() < deadline) {
        kill(driver->pid, SIGTERM);
        relay(driver, -1, POLL_MS);
    }
}

static void stop_driver(struct driver_process *driver)
{
    signal_until(driver, clock_steady() + DETACH_AFTER);
    /* It may take much longer, and by then kdb may have gone. */
    force_unmount(driver->mountpoint);
    signal_until(driver, clock_steady() + KILL_AFTER);
    if (driver->output >= 0)
        kill(driver->pid, SIGKILL);
    /* One that is stuck in a hung filesystem may outlive even that. */
    int64_t deadline = clock_steady() + KILL_WAIT;
    while (waitpid(driver->pid, NULL, WNOHANG) == 0 && clock_steady() < deadline)
        clock_sleep(MILLISECOND);
    force_unmount(driver->mountpoint);
}

static void supervise_driver(const struct run_config *config, const struct source_spec *source,
                             const char *mountpoint)
{
    struct driver_process driver = {.mountpoint = mountpoint, .output = -1, .ready = -1};
    start_driver(&driver, config, source);
    bool wanted = true;
    while (wanted && (driver.output >= 0 || driver.ready >= 0))
        wanted = relay(&driver, SOCKET_FD, -1);
    if (wanted && driver.mounted)
        log_warning("kdbfs has ended before the command, which gets no more kernels from it");
    if (driver.pid > 0)
        stop_driver(&driver);
}

static void leave_session(int socket)
{
    /* A scheduler signals every process of a job. kdbfs takes back the signals that it needs. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    setsid();
    dup2(socket, SOCKET_FD);
    fcntl(SOCKET_FD, F_SETFD, FD_CLOEXEC);
    closefrom(SOCKET_FD + 1);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
}

bool supervisor_start(struct supervisor *supervisor, const struct run_config *config,
                      const struct source_spec *source, bool mounts, struct error *err)
{
    supervisor->scratch = make_scratch(err);
    supervisor->mountpoint = supervisor->scratch ? path_join(supervisor->scratch, "mnt") : NULL;
    if (!supervisor->scratch || !allocated(supervisor->mountpoint, err))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(err, "cannot start a process");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "cannot start a process");
    if (pid > 0) {
        supervisor->pid = pid;
        supervisor->socket = steal_fd(&ours);
        return true;
    }
    close(ours);
    leave_session(theirs);
    if (mounts)
        supervise_driver(config, source, supervisor->mountpoint);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){SOCKET_FD, POLLIN, 0}, 1, -1));
    remove_scratch(supervisor->scratch);
    _exit(EXIT_SUCCESS);
}

bool supervisor_wait(const struct supervisor *supervisor, struct error *err)
{
    char line[PIPE_BUF];
    ssize_t size = read(supervisor->socket, line, sizeof line);
    if (size <= 0)
        return fail(err, EIO, "kdbfs did not start");
    return size == 1 || fail(err, EIO, "%.*s", (int)size - 1, line);
}

/* False if a signal ended the wait. */
static bool wait_for_exit(const struct supervisor *supervisor)
{
    AUTO_CLOSE int socket = supervisor->socket;
    shutdown(socket, SHUT_WR);
    int64_t deadline = clock_steady() + INTERRUPTED_WAIT;
    /* Its exit hangs up the socket. */
    for (struct error err; poll(&(struct pollfd){.fd = socket}, 1, POLL_MS) <= 0;)
        if (clock_steady() > deadline && !interrupt_check(&err))
            return false;
    waitpid(supervisor->pid, NULL, 0);
    return true;
}

void supervisor_stop(struct supervisor *supervisor)
{
    /* It has removed the directory, unless it was killed or never started. */
    if (supervisor->scratch && (!supervisor->pid || wait_for_exit(supervisor)))
        remove_scratch(supervisor->scratch);
    free(STEAL(supervisor->scratch));
    free(STEAL(supervisor->mountpoint));
}
