#include "kdb/run/child.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static const int other_signals[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGURG, SIGPWR, SIGXCPU};

static void exit_now(int number)
{
    _exit(EXIT_SIGNALLED + number);
}

void child_prepare(void)
{
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(ending_signals) && getpid() == 1; i++)
        if (signal(ending_signals[i], exit_now) == SIG_IGN)
            signal(ending_signals[i], SIG_IGN);
}

int child_refusal(const char *name, int code, struct error *err)
{
    error_set(err, code, name, "%s",
              code == ENOENT && !strchr(name, '/') ? "command not found" : strerror(code));
    return code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static _Noreturn void become(char *const *command, const struct vector *settings,
                             const sigset_t *mask, pid_t parent)
{
    /* SIGKILL is the one signal that kdb cannot pass on itself. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    bool ready = true;
    for (size_t i = 0; i < settings->count && ready; i++)
        ready = (strchr(settings->items[i], '=') ? putenv(settings->items[i])
                                                 : unsetenv(settings->items[i])) == 0;
    sigprocmask(SIG_SETMASK, mask, NULL);
    if (ready)
        execvp(command[0], command);
    struct error err;
    int status = child_refusal(command[0], errno, &err);
    log_error(&err);
    _exit(status);
}

static bool has_it_already(const siginfo_t *info, pid_t child)
{
    if (info->si_code != SI_KERNEL)
        return info->si_pid == child;
    /* The terminal signals the whole group, but tells only a session's leader of a hang-up. */
    bool to_group = info->si_signo == SIGINT || info->si_signo == SIGQUIT ||
                    info->si_signo == SIGWINCH ||
                    (info->si_signo == SIGHUP && getsid(0) != getpid());
    return to_group && getpgid(child) == getpgrp();
}

/* As PID 1, kdb inherits every orphan. */
static bool reap(pid_t child, int *status)
{
    bool ended = false;
    int found;
    for (pid_t pid; (pid = waitpid(-1, &found, WNOHANG)) > 0;) {
        if (pid == child) {
            *status = found;
            ended = true;
        }
    }
    return ended;
}

static bool is_told_to_stop(void *context)
{
    (void)context;
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

bool child_run(char *const *command, const struct vector *settings, struct publisher *publisher,
               int *status, struct error *err)
{
    sigset_t watched, before;
    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&watched, ending_signals[i]);
    for (size_t i = 0; i < COUNT_OF(other_signals); i++)
        sigaddset(&watched, other_signals[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&watched, number);
    sigaddset(&watched, SIGCHLD);
    sigprocmask(SIG_BLOCK, &watched, &before);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become(command, settings, &before, parent);
    if (child < 0)
        return fail_errno(err, "cannot start %s", command[0]);
    /* A closed pipe on standard error must not take the place of the command's status. */
    signal(SIGPIPE, SIG_IGN);
    for (int number = 0; !reap(child, status);) {
        struct timespec wait = clock_to_timespec(publisher_poll(publisher, number == SIGTERM));
        siginfo_t info;
        number = sigtimedwait(&watched, &info, &wait);
        if (number > 0 && number != SIGCHLD && !has_it_already(&info, child))
            kill(child, number);
    }
    interrupt_watch(is_told_to_stop, NULL);
    return true;
}

int child_mirror(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    /* A shell stops its script only if the command died of the signal. PID 1 cannot. */
    int number = WTERMSIG(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    return EXIT_SIGNALLED + number;
}
