#include "mount/daemon.h"

#include "base/cleanup.h"
#include "base/log.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

/* For the parent's signal handler. */
static volatile sig_atomic_t child_pid, stop_signal;

void daemon_hold_signals(bool hold)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&set, stop_signals[i]);
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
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

bool daemon_prepare(bool foreground, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* These become errors of the write that caused them. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    /* libfuse takes over no signal that we inherit as ignored. nohup keeps its meaning with -f. */
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    if (!foreground)
        signal(SIGHUP, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    daemon_hold_signals(false);
    return open_standard_descriptors(err);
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
    return EXIT_FAILURE;
}

/* Whoever stops the command stops the child too, so that no mount appears afterwards. */
static int wait_for_child(pid_t child, int pipe_fd)
{
    child_pid = child;
    struct sigaction action = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaction(stop_signals[i], &action, NULL);
    daemon_hold_signals(false);
    char ready;
    if (read(pipe_fd, &ready, 1) == 1 && !stop_signal)
        return EXIT_SUCCESS;
    int status = 0;
    waitpid(child, &status, 0);
    return report_early_end(status);
}

bool daemon_fork(struct daemon *daemon, struct error *err)
{
    /* An inherited pipe or lock would stay open for as long as the mount lasts. */
    closefrom(STDERR_FILENO + 1);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return fail_errno(err, "/dev/null");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot start the driver");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    daemon_hold_signals(true);
    pid_t child = fork();
    if (child > 0) {
        close(writer);
        _exit(wait_for_child(child, reader));
    }
    daemon_hold_signals(false);
    if (child < 0)
        return fail_errno(err, "cannot start the driver");
    *daemon = (struct daemon){.parent = steal_fd(&writer), .null = steal_fd(&null)};
    return true;
}

void daemon_detach(struct daemon *daemon)
{
    AUTO_CLOSE int parent = steal_fd(&daemon->parent);
    setsid();
    log_to_syslog();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(daemon->null, fd);
    close(steal_fd(&daemon->null));
    /* If the command was killed meanwhile, its caller saw a failure and expects no mount. */
    if (write(parent, "", 1) != 1)
        kill(getpid(), SIGTERM);
}
