/*
 * The keeper: a process in a session of its own, where the terminal's signals do not reach. It runs
 * kdbfs and passes on its messages. When its socket to kdb closes, which SIGKILL does too, it ends
 * the driver and removes the private directory.
 */
#include "kdb/run/run.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/log.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LINE_FD 3
#define MOUNT_POLL_MS 2
#define STOP_MS ((LOCK_WAIT_SECONDS + 10) * 1000) /* a last save may wait for MIOpen's lock */
#define KILL_WAIT (10 * SECOND)
#define DRIVER_PREFIX "kdbfs: "

struct driver {
    const char *mountpoint;
    pid_t pid;
    int output;         /* its standard error; -1 once that has closed */
    struct buffer said; /* not passed on yet */
};

bool mount_is_news(const char *text)
{
    static const char *const remarks[] = {
        ", the version directory written last",
        ": using the stores in the directory itself",
        ": left out, since MIOpen looks in ",
        ", which MIOpen does not read, because ",
    };
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        if (strstr(text, remarks[i]))
            return false;
    return true;
}

static void add_option(struct buffer *options, const char *name, const char *value)
{
    buffer_printf(options, "%s%s=", options->size ? "," : "", name);
    for (; *value; value++)
        buffer_printf(options, "%s%c", strchr(",\\", *value) ? "\\" : "", *value);
}

static _Noreturn void exec_driver(const struct plan *plan, const char *mountpoint, int output)
{
    dup2(output, STDERR_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    struct buffer options = {0};
    add_option(&options, "userdb", plan->userdb);
    if (plan->sysdb)
        add_option(&options, "sysdb", plan->sysdb);
    const char *program = identity_own_file("kdbfs", NULL);
    if (!options.failed)
        execlp(program ? program : "kdbfs", "kdbfs", "-f", "-o", options.data, "--", plan->source,
               mountpoint, (char *)NULL);
    fprintf(stderr, "cannot run kdbfs: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void start_driver(struct driver *driver, const struct plan *plan)
{
    int ends[2];
    if (mkdir(driver->mountpoint, 0700) == 0 && pipe2(ends, O_CLOEXEC) == 0) {
        driver->pid = fork();
        if (driver->pid == 0)
            exec_driver(plan, driver->mountpoint, ends[1]);
        driver->output = ends[0];
        close(ends[1]);
    }
    if (driver->pid <= 0)
        buffer_printf(&driver->said, "cannot start kdbfs: %s\n", strerror(errno));
}

/* Takes in what the driver says within the time. False if that ran out, or kdb has gone. */
static bool listen_to(struct driver *driver, int line, int milliseconds)
{
    struct pollfd watched[] = {{.fd = driver->output, .events = POLLIN},
                               {.fd = line, .events = POLLIN}};
    int ready = poll(watched, COUNT_OF(watched), milliseconds);
    if (ready > 0 && watched[0].revents) {
        char text[4096];
        ssize_t size = read(driver->output, text, sizeof text);
        if (size > 0)
            buffer_add(&driver->said, (struct span){text, (size_t)size});
        else
            close(steal_fd(&driver->output));
    }
    return ready != 0 && !watched[1].revents;
}

static void pass_on(struct driver *driver)
{
    char *rest = driver->said.data;
    for (char *end; rest && (end = strchr(rest, '\n')); rest = end + 1) {
        *end = '\0';
        if (mount_is_news(rest))
            fprintf(stderr, "%s\n", rest);
    }
    if (rest) {
        size_t left = strlen(rest);
        memmove(driver->said.data, rest, left);
        buffer_resize(&driver->said, left);
    }
}

static bool kdb_is_gone(void)
{
    return poll(&(struct pollfd){.fd = LINE_FD, .events = POLLIN}, 1, 0) > 0;
}

static bool wait_for_mount(struct driver *driver, const char *scratch)
{
    struct stat outside, inside;
    while (driver->output >= 0 && !kdb_is_gone() && stat(scratch, &outside) == 0) {
        if (stat(driver->mountpoint, &inside) == 0 && inside.st_dev != outside.st_dev)
            return true;
        listen_to(driver, LINE_FD, MOUNT_POLL_MS);
    }
    return false;
}

/* The driver's last line, without its remedy. */
static void send_reason(const struct driver *driver)
{
    struct span reason = span_of("kdbfs ended before the mount answered");
    for (struct span rest = buffer_span(&driver->said); rest.data;) {
        struct span line = span_split(&rest, '\n');
        if (line.size)
            reason = span_skip(line, span_starts(line, DRIVER_PREFIX) ? strlen(DRIVER_PREFIX) : 0);
    }
    reason = span_split(&reason, ';');
    send(LINE_FD, reason.data, reason.size, MSG_NOSIGNAL);
}

/* For a driver that was killed. Only root can do it without help. */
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

static void stop_driver(struct driver *driver)
{
    if (driver->pid <= 0)
        return;
    /* libfuse can miss a signal that comes just as its loop starts, so it is sent again. */
    int64_t deadline = clock_steady() + STOP_MS * MILLISECOND;
    while (driver->output >= 0 && clock_steady() < deadline) {
        kill(driver->pid, SIGTERM);
        listen_to(driver, -1, 200);
    }
    if (driver->output >= 0)
        kill(driver->pid, SIGKILL);
    /* One that is stuck in a hung filesystem may outlive even that. */
    deadline = clock_steady() + KILL_WAIT;
    while (waitpid(driver->pid, NULL, WNOHANG) == 0 && clock_steady() < deadline)
        clock_sleep(MILLISECOND);
    force_unmount(driver->mountpoint);
}

static void keep_mount(const struct plan *plan, const char *scratch, const char *mountpoint)
{
    struct driver driver = {.mountpoint = mountpoint, .output = -1};
    start_driver(&driver, plan);
    bool mounted = wait_for_mount(&driver, scratch);
    if (mounted) {
        pass_on(&driver);
        send(LINE_FD, "", 1, MSG_NOSIGNAL);
        while (driver.output >= 0 && listen_to(&driver, LINE_FD, -1))
            pass_on(&driver);
        if (driver.output < 0)
            log_warning("kdbfs has ended before the command, which gets no more kernels from it");
    } else {
        send_reason(&driver);
    }
    stop_driver(&driver);
    if (mounted)
        pass_on(&driver);
}

static _Noreturn void keep(int line, const struct plan *plan, const char *scratch,
                           const char *mountpoint)
{
    /* A scheduler signals every process of a job. kdbfs takes back the signals that it needs. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    setsid();
    dup2(line, LINE_FD);
    fcntl(LINE_FD, F_SETFD, FD_CLOEXEC);
    closefrom(LINE_FD + 1);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (mountpoint)
        keep_mount(plan, scratch, mountpoint);
    while (!kdb_is_gone())
        poll(&(struct pollfd){.fd = LINE_FD, .events = POLLIN}, 1, -1);
    scratch_remove(scratch);
    _exit(EXIT_SUCCESS);
}

bool keeper_start(struct keeper *keeper, const struct plan *plan, const char *scratch,
                  const char *mountpoint, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(err, "cannot start a process");
    *keeper = (struct keeper){.pid = fork(), .line = ends[0]};
    if (keeper->pid == 0) {
        close(ends[0]);
        keep(ends[1], plan, scratch, mountpoint);
    }
    cleanup_close(&ends[1]);
    return keeper->pid > 0 || fail_errno(err, "cannot start a process");
}

bool keeper_wait(const struct keeper *keeper, struct error *err)
{
    char reason[1024] = "";
    ssize_t size = read(keeper->line, reason, sizeof reason - 1);
    return (size == 1 && !reason[0]) ||
           fail(err, EIO, "%s", reason[0] ? reason : "kdbfs did not start");
}

void keeper_stop(struct keeper *keeper)
{
    if (keeper->line < 0)
        return;
    close(steal_fd(&keeper->line));
    if (keeper->pid > 0)
        waitpid(keeper->pid, NULL, 0);
}
