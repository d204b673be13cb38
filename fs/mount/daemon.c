#include "mount/daemon.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/thread.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* Long enough that a last save does not fail just because another program is committing. */
#define LAST_SAVE_WAIT SECOND

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

/* The caller's --ready-fd, or in a forked child the pipe to its parent. -1 once it was told. */
static int ready = -1;

static bool supervised;

/* /dev/null, in a forked child. */
static int null = -1;

/* For the parent's signal handler. */
static volatile sig_atomic_t child_pid, stop_signal;

/* Blocks or unblocks those that are not ignored, and returns them. */
static sigset_t hold_signals(bool hold)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction action;
        if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, stop_signals[i]);
    }
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
    return set;
}

static void *end_waits(void *stop_fd)
{
    while (poll(&(struct pollfd){.fd = *(int *)stop_fd, .events = POLLIN}, 1, -1) <= 0)
        continue;
    clock_sleep(LAST_SAVE_WAIT);
    interrupt_all();
    return NULL;
}

int daemon_catch_signals(const struct options *options, struct error *err)
{
    static int stop_fd;
    sigset_t set = hold_signals(true);
    stop_fd = options->supervised ? STDIN_FILENO : signalfd(-1, &set, SFD_CLOEXEC);
    pthread_t thread;
    if (stop_fd < 0)
        error_set_errno(err, NULL, "cannot handle signals");
    if (stop_fd < 0 || !thread_start(&thread, "signals", end_waits, &stop_fd, err))
        return -1;
    pthread_detach(thread);
    return stop_fd;
}

/* A store that got one of these numbers would receive our messages, and later /dev/null. */
static bool open_standard_descriptors(struct error *err)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return fail_errno(err, "/dev/null");
    }
    return true;
}

bool daemon_prepare(const struct options *options, struct error *err)
{
    int ready_fd = options->ready_fd;
    if (ready_fd >= 0 && (fcntl(ready_fd, F_SETFD, FD_CLOEXEC) != 0 ||
                          (fcntl(ready_fd, F_GETFL) & O_ACCMODE) == O_RDONLY))
        return fail(err, EBADF, "--ready-fd %d: that descriptor is not open for writing", ready_fd);
    ready = ready_fd;
    supervised = options->supervised;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* These become errors of the write that caused them. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    /* A caller may have left these ignored. nohup keeps its meaning with -f. */
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    if (!options->foreground)
        signal(SIGHUP, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    /* A scheduler signals every process of a job, which may need kernels for its checkpoint. */
    if (options->supervised)
        signals_block_all(NULL);
    else
        hold_signals(false);
    return open_standard_descriptors(err);
}

/* False if somebody waited for this line, and has gone. */
static bool report(struct span line)
{
    AUTO_CLOSE int fd = steal_fd(&ready);
    return fd < 0 || write(fd, line.data, line.size) == (ssize_t)line.size;
}

void daemon_report_failure(const struct error *err)
{
    struct error cause = *err;
    cause.remedy[0] = '\0';
    char line[PIPE_BUF];
    text_printable(line, sizeof line, span_of(error_message(&cause).text));
    size_t size = strlen(line);
    /* kdb run meets any other trouble itself, and then knows the remedy. */
    if (supervised && err->cause == CAUSE_NO_FUSE && size + 2 < sizeof line) {
        line[size++] = REMEDY[0];
        text_printable(line + size, sizeof line - size, span_of(err->remedy));
        size = strlen(line);
    }
    line[size] = '\n';
    report((struct span){line, size + 1});
}

static void pass_on(int number)
{
    int saved = errno;
    stop_signal = number;
    kill(child_pid, number);
    errno = saved;
}

static int report_early_end(int status)
{
    if (stop_signal) {
        /* A shell stops its script only if the command died of the signal. */
        signal(stop_signal, SIG_DFL);
        raise(stop_signal);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        return WEXITSTATUS(status); /* it has said why */
    struct error err;
    error_set(&err, EIO, NULL, "the driver ended before the mount answered: %s",
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it was stopped or unmounted");
    log_error(&err);
    daemon_report_failure(&err);
    return EXIT_FAILURE;
}

/* Whoever stops the command stops the child too, so that no mount appears afterwards. */
static int wait_for_child(pid_t child, int pipe_fd)
{
    child_pid = child;
    struct sigaction action = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaction(stop_signals[i], &action, NULL);
    hold_signals(false);
    char line[PIPE_BUF];
    ssize_t size = read(pipe_fd, line, sizeof line);
    if (size > 0 && !stop_signal) {
        bool heard = report((struct span){line, (size_t)size});
        if (heard && line[0] == '\n')
            return EXIT_SUCCESS;
        if (!heard && line[0] == '\n')
            kill(child, SIGTERM);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return report_early_end(status);
}

bool daemon_fork(struct error *err)
{
    /* An inherited pipe or lock would stay open for as long as the mount lasts. */
    if (ready >= 0)
        ready = dup2(ready, STDERR_FILENO + 1);
    io_close_from(STDERR_FILENO + (ready >= 0 ? 2 : 1));
    null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return fail_errno(err, "/dev/null");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot start the driver");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    hold_signals(true);
    pid_t child = fork();
    if (child > 0) {
        close(writer);
        _exit(wait_for_child(child, reader));
    }
    hold_signals(false);
    if (child < 0)
        return fail_errno(err, "cannot start the driver");
    cleanup_close(&ready);
    ready = steal_fd(&writer);
    return true;
}

void daemon_report_ready(void)
{
    if (null >= 0) {
        setsid();
        log_to_syslog();
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
        close(steal_fd(&null));
    }
    /* Whoever gave up waiting expects no mount. */
    if (!report(span_of("\n")))
        kill(getpid(), SIGTERM);
}
