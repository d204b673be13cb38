#include "kdb/run/supervisor.h"

#include "base/bounds.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "base/signals.h"
#include "kdb/run/descendants.h"
#include "kdb/run/identity.h"
#include "kdb/run/keeper.h"
#include "kdb/run/scratch.h"
#include "kdb/run/uses.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define SOCKET_FD 3 /* to kdb; in the driver, its --ready-fd */
#define DIRECTORY_FD 4
#define POLL_MS 200
#define STRAGGLER_WAIT (250 * MILLISECOND) /* for processes that end along with the command */
#define STRAGGLER_POLL_MS 2
#define DETACH_AFTER SECOND
/* A last save may wait for MIOpen's lock. */
#define KILL_AFTER ((LOCK_WAIT_SECONDS + 10) * SECOND)
#define KILL_WAIT (10 * SECOND)
#define EXIT_WAIT (SECOND / 2)
#define INTERRUPTED_WAIT (STRAGGLER_WAIT + DETACH_AFTER + SECOND / 2)

struct driver_process {
    const struct supervisor *supervisor;
    pid_t pid;         /* if positive */
    int input;         /* it ends when this pipe is closed */
    int output, ready; /* pipes from its standard error and its --ready-fd; -1 once closed */
    bool mounted;
    struct buffer messages; /* held back until then: if it fails, kdb meets the same trouble */
};

static void add_option(struct buffer *options, const char *name, const char *value)
{
    buffer_printf(options, "%s%s=", options->size ? "," : "", name);
    for (; *value; value++)
        buffer_printf(options, "%s%c", strchr(",\\", *value) ? "\\" : "", *value);
}

static _Noreturn void exec_driver(const struct run_config *config, const struct source_spec *source,
                                  const struct supervisor *supervisor)
{
    struct buffer options = {0};
    const char *mountpoint = supervisor->mountpoint, *opens = userdb_miopens_directory(config);
    const char *uses = uses_path(supervisor->scratch);
    const char *mirror = source->parts[source->count - 1].mirror;
    add_option(&options, "userdb", config->databases);
    if (config->sysdb)
        add_option(&options, "sysdb", config->sysdb);
    if (!config->embedded)
        add_option(&options, "job_indexes", config->files);
    if (config->model.tries_bare_arch == ANSWER_NO)
        buffer_add_text(&options, ",job_needs_count");
    if (opens)
        add_option(&options, "job_opens", opens);
    if (mirror)
        add_option(&options, "job_mirror", mirror);
    if (uses)
        add_option(&options, "job_uses", uses);
    const char *program = identity_own_file("kdbfs", NULL), *text = source_spec_print(source);
    if (text && !options.failed)
        execlp(program ? program : "kdbfs", "kdbfs", "--supervised", "--quiet", "--ready-fd", "3",
               "-o", options.data, "--", text, mountpoint, (char *)NULL);
    dprintf(SOCKET_FD, "cannot run kdbfs: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Once the mount is gone, the same path leads to MIOpen's own directory, as for the bare job. */
static bool make_mountpoint(const char *sysdb)
{
    const char *db = SCRATCH_MOUNTPOINT "/.miopen/db";
    return mkdirat(DIRECTORY_FD, SCRATCH_MOUNTPOINT, 0700) == 0 &&
           mkdirat(DIRECTORY_FD, SCRATCH_MOUNTPOINT "/.miopen", 0700) == 0 &&
           (sysdb ? symlinkat(sysdb, DIRECTORY_FD, db) : mkdirat(DIRECTORY_FD, db, 0700)) == 0;
}

static void start_driver(struct driver_process *driver, const struct run_config *config,
                         const struct source_spec *source)
{
    int input[2], output[2], ready[2];
    if (!make_mountpoint(config->sysdb) || pipe2(input, O_CLOEXEC) != 0 ||
        pipe2(output, O_CLOEXEC) != 0 || pipe2(ready, O_CLOEXEC) != 0 ||
        (driver->pid = fork()) < 0) {
        dprintf(SOCKET_FD, "cannot start kdbfs: %s\n", strerror(errno));
        return;
    }
    if (driver->pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDERR_FILENO);
        dup2(ready[1], SOCKET_FD);
        exec_driver(config, source, driver->supervisor);
    }
    close(input[0]);
    close(output[1]);
    close(ready[1]);
    driver->input = input[1];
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

static void relay_until_end(struct driver_process *driver, int64_t patience)
{
    int64_t deadline = clock_steady() + patience;
    while (driver->output >= 0 && clock_steady() < deadline)
        relay(driver, -1, POLL_MS);
}

static void stop_driver(struct driver_process *driver)
{
    close(driver->input);
    /* It looks at its input only once it serves, and until then has nothing to save. */
    if (!driver->mounted)
        kill(driver->pid, SIGKILL);
    relay_until_end(driver, DETACH_AFTER);
    /* It may take much longer, and by then kdb may have gone. */
    scratch_unmount(driver->supervisor->scratch, DIRECTORY_FD);
    relay_until_end(driver, KILL_AFTER);
    if (driver->output >= 0)
        kill(driver->pid, SIGKILL);
    /* One that is stuck in a hung filesystem may outlive even that, or its own last words. */
    int64_t deadline = clock_steady() + (driver->output >= 0 ? KILL_WAIT : EXIT_WAIT);
    while (waitpid(driver->pid, NULL, WNOHANG) == 0 && clock_steady() < deadline)
        clock_sleep(MILLISECOND / 4);
    scratch_unmount(driver->supervisor->scratch, DIRECTORY_FD);
    driver->pid = 0;
}

/* As relay. A dead mount is removed at once, since MIOpen throws on ENOTCONN. */
static bool watch(struct driver_process *driver, int socket, int milliseconds)
{
    bool wanted = relay(driver, socket, milliseconds);
    if (wanted && driver->pid > 0 && driver->output < 0 && driver->ready < 0) {
        stop_driver(driver);
        if (driver->mounted)
            log_warning("kdbfs has ended before the command, which gets no more kernels from it");
    }
    return wanted;
}

static void outlast_job(struct driver_process *driver)
{
    int64_t deadline = clock_steady() + STRAGGLER_WAIT;
    bool lingers = false;
    for (pid_t left = 0; (left = descendants_find(driver->supervisor->mark, left));) {
        if (!lingers && clock_steady() > deadline) {
            /* Neither kdb nor whoever reads its output is to wait for that. */
            lingers = true;
            dup2(STDOUT_FILENO, STDERR_FILENO);
            io_write(SOCKET_FD, span_of("\n"));
            shutdown(SOCKET_FD, SHUT_RDWR);
        }
        watch(driver, -1, lingers ? POLL_MS : STRAGGLER_POLL_MS);
    }
}

static bool leave_session(int socket, int directory)
{
    setsid();
    int moved = fcntl(directory, F_DUPFD, DIRECTORY_FD + 1);
    if (moved < 0 || dup2(socket, SOCKET_FD) < 0 || dup3(moved, DIRECTORY_FD, O_CLOEXEC) < 0)
        return false;
    fcntl(SOCKET_FD, F_SETFD, FD_CLOEXEC);
    io_close_from(DIRECTORY_FD + 1);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    return true;
}

static _Noreturn void supervise(const struct supervisor *supervisor,
                                const struct run_config *config, const struct source_spec *source,
                                bool mounts)
{
    struct driver_process driver = {.supervisor = supervisor, .output = -1, .ready = -1};
    if (mounts)
        start_driver(&driver, config, source);
    /* The working directory should not keep its mount busy. */
    if (chdir("/") != 0)
        log_warning("cannot change to /: %s", strerror(errno));
    struct keeper keeper = {
        .directory = mounts && !config->embedded ? userdb_miopens_directory(config) : NULL};
    while (
        watch(&driver, SOCKET_FD, driver.mounted && driver.output >= 0 ? keeper_poll(&keeper) : -1))
        if (driver.output < 0)
            keeper_stop(&keeper);
    keeper_stop(&keeper);
    outlast_job(&driver);
    if (driver.pid > 0)
        stop_driver(&driver);
    scratch_clear(supervisor->scratch, DIRECTORY_FD, 0);
    _exit(EXIT_SUCCESS);
}

bool supervisor_start(struct supervisor *supervisor, const struct run_config *config,
                      const struct source_spec *source, bool mounts, struct error *err)
{
    supervisor->scratch = scratch_make(config->state, &supervisor->directory, err);
    if (!supervisor->scratch)
        return false;
    /* Nothing outlives PID 1. */
    supervisor->mark = getpid() == 1 ? 0 : descendants_mark_for(path_base(supervisor->scratch));
    supervisor->mountpoint = allocated(path_join(supervisor->scratch, SCRATCH_MOUNTPOINT), err);
    if (!supervisor->mountpoint)
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(err, "cannot start a process");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    /* A scheduler signals every process of a job. */
    sigset_t before;
    signals_block_all(&before);
    pid_t pid = fork();
    if (pid == 0) {
        close(ours);
        if (leave_session(theirs, supervisor->directory))
            supervise(supervisor, config, source, mounts);
        _exit(EXIT_FAILURE);
    }
    bool started = pid > 0 || fail_errno(err, "cannot start a process");
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (started) {
        supervisor->pid = pid;
        supervisor->socket = steal_fd(&ours);
    }
    return started;
}

bool supervisor_wait(const struct supervisor *supervisor, struct error *err)
{
    char line[PIPE_BUF];
    ssize_t size = read(supervisor->socket, line, sizeof line);
    if (size <= 0)
        return fail(err, EIO, "kdbfs did not start");
    struct span remedy = {line, (size_t)size - 1}, reason = span_split(&remedy, REMEDY[0]);
    return size == 1 || fail(err, EIO, "%.*s" REMEDY "%.*s", (int)reason.size, reason.data,
                             (int)remedy.size, remedy.data ? remedy.data : "");
}

void supervisor_was_killed(struct supervisor *supervisor)
{
    supervisor->pid = 0;
    close(supervisor->socket);
    scratch_unmount(supervisor->scratch, supervisor->directory);
}

/* False if it stays behind, or a signal ended the wait. */
static bool wait_for_exit(const struct supervisor *supervisor)
{
    AUTO_CLOSE int socket = supervisor->socket;
    shutdown(socket, SHUT_WR);
    int64_t deadline = clock_steady() + INTERRUPTED_WAIT;
    /* Its exit hangs up the socket. If it stays, it sends a line before it hangs up. */
    for (struct error err; poll(&(struct pollfd){.fd = socket}, 1, POLL_MS) <= 0;)
        if (clock_steady() > deadline && !interrupt_check(&err))
            return false;
    char line;
    if (read(socket, &line, 1) > 0)
        return false;
    waitpid(supervisor->pid, NULL, 0);
    return true;
}

void supervisor_stop(struct supervisor *supervisor)
{
    if (!supervisor->scratch)
        return;
    AUTO_CLOSE int directory = supervisor->directory;
    /* It has removed the directory, unless it was killed or never started. */
    if ((!supervisor->pid || wait_for_exit(supervisor)) && access(supervisor->scratch, F_OK) == 0)
        scratch_clear(supervisor->scratch, directory, supervisor->mark);
    free(STEAL(supervisor->scratch));
    free(STEAL(supervisor->mountpoint));
}
