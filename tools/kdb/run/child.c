#include "kdb/run/child.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "kdb/run/descendants.h"
#include "kdb/run/witness.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

/* For a scheduler that signals a job's processes one by one, and kdb first. */
#define FORWARD_DELAY (100 * MILLISECOND)
#define HELD_MAX 64

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static const int other_signals[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGURG, SIGPWR, SIGXCPU};

static sighandler_t inherited_sigxfsz = SIG_DFL, inherited_sigpipe = SIG_DFL;

struct child {
    pid_t pid;
    struct witness witness;
    struct {
        int number;
        int64_t due;
    } held[HELD_MAX]; /* signals that seem to have missed it, oldest first */
    size_t held_count;
    pid_t jupyter; /* kdb's parent, if that started it as a Jupyter kernel and still lives */
};

static void exit_now(int number)
{
    _exit(EXIT_SIGNALLED + number);
}

void child_prepare(void)
{
    signal(SIGCHLD, SIG_DFL);
    inherited_sigxfsz = signal(SIGXFSZ, SIG_IGN);
    /* A closed pipe on standard error must neither stop the command nor replace its status. */
    inherited_sigpipe = signal(SIGPIPE, SIG_IGN);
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

static _Noreturn void exit_refused(const char *name)
{
    struct error err;
    int status = child_refusal(name, errno, &err);
    log_error(&err);
    _exit(status);
}

void child_exec(char *const *command)
{
    signal(SIGXFSZ, inherited_sigxfsz);
    signal(SIGPIPE, inherited_sigpipe);
    execvp(command[0], command);
    exit_refused(command[0]);
}

/* Starts once kdb closes the `gate`, so that no handler of the command's precedes the witness. */
static _Noreturn void become(const struct child_config *config, const sigset_t *mask, pid_t parent,
                             const int gate[2])
{
    /* SIGKILL is the one signal that kdb cannot pass on itself. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(gate[1]);
    if (TEMP_FAILURE_RETRY(read(gate[0], &(char){0}, 1)) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    descendants_take_mark(config->service->supervisor.mark);
    for (size_t i = 0; i < config->settings->count; i++) {
        char *setting = config->settings->items[i];
        if ((strchr(setting, '=') ? putenv(setting) : unsetenv(setting)) != 0)
            exit_refused(config->command[0]);
    }
    sigprocmask(SIG_SETMASK, mask, NULL);
    child_exec(config->command);
}

/* A command that has made a group of its own would, if bare, have led the one that was signalled.
 */
static void pass_on_from_group(const struct child *child, int number)
{
    pid_t group = getpgid(child->pid);
    if (group != getpgrp())
        kill(group == child->pid ? -group : child->pid, number);
}

static void drop_held(struct child *child, size_t index)
{
    memmove(&child->held[index], &child->held[index + 1],
            (--child->held_count - index) * sizeof child->held[0]);
}

static void pass_on_oldest(struct child *child)
{
    int number = child->held[0].number;
    drop_held(child, 0);
    if (witness_saw(&child->witness, number))
        pass_on_from_group(child, number);
    else
        kill(child->pid, number);
}

/* Returns `wait`, or the time until the next signal is due if that is less. */
static int64_t pass_on_due(struct child *child, int64_t wait)
{
    while (child->held_count && child->held[0].due <= clock_steady())
        pass_on_oldest(child);
    int64_t left = child->held_count ? child->held[0].due - clock_steady() : wait;
    return left < 0 ? 0 : left < wait ? left : wait;
}

/* The terminal signals the whole group, but tells only a session's leader of a hang-up. */
static bool is_from_terminal(const siginfo_t *info)
{
    return info->si_code == SI_KERNEL &&
           (info->si_signo == SIGINT || info->si_signo == SIGQUIT || info->si_signo == SIGWINCH ||
            (info->si_signo == SIGHUP && getsid(0) != getpid()));
}

static void take_signal(struct child *child, const siginfo_t *info)
{
    int number = info->si_signo;
    bool to_group = witness_saw(&child->witness, number) || is_from_terminal(info);
    if (info->si_code != SI_KERNEL && info->si_pid == child->pid)
        return;
    if (!to_group) {
        if (child->held_count == HELD_MAX)
            pass_on_oldest(child);
        child->held[child->held_count].number = number;
        child->held[child->held_count++].due = clock_steady() + FORWARD_DELAY;
        return;
    }
    pass_on_from_group(child, number);
    /* timeout(1) signals kdb and then the group. Linux too merges a signal with a pending one. */
    for (size_t i = child->held_count; number < SIGRTMIN && i-- > 0;)
        if (child->held[i].number == number)
            drop_held(child, i);
}

static pid_t find_jupyter(void)
{
    const char *text = getenv("JPY_PARENT_PID");
    uint64_t pid;
    return text && text_number(span_of(text), 10, INT32_MAX, &pid) && (pid_t)pid == getppid()
               ? (pid_t)pid
               : 0;
}

/* A Jupyter kernel exits when it is orphaned, which under kdb it never is. Limits `wait`. */
static int64_t watch_jupyter(struct child *child, int64_t wait)
{
    if (child->jupyter && child->jupyter != getppid()) {
        child->jupyter = 0;
        kill(child->pid, SIGTERM);
    }
    return child->jupyter && wait > SECOND ? SECOND : wait;
}

/* As PID 1, kdb inherits every orphan. */
static bool reap(struct child *child, struct service *service, int *status)
{
    bool ended = false;
    int found;
    for (pid_t pid; (pid = waitpid(-1, &found, WNOHANG)) > 0;) {
        if (pid == child->pid) {
            *status = found;
            ended = true;
        } else if (pid == child->witness.pid) {
            witness_stop(&child->witness, true);
        } else {
            serve_reaped(service, pid);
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

static sigset_t watched_signals(void)
{
    sigset_t watched;
    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&watched, ending_signals[i]);
    for (size_t i = 0; i < COUNT_OF(other_signals); i++)
        sigaddset(&watched, other_signals[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&watched, number);
    sigaddset(&watched, SIGCHLD);
    return watched;
}

static bool start(struct child *child, const struct child_config *config, const sigset_t *watched,
                  struct error *err)
{
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot start a process");
    AUTO_CLOSE int reader = gate[0], writer = gate[1];
    sigset_t before;
    sigprocmask(SIG_BLOCK, watched, &before);
    pid_t parent = getpid();
    child->pid = fork();
    if (child->pid == 0)
        become(config, &before, parent, (const int[]){reader, writer});
    if (child->pid < 0) {
        error_set_errno(err, NULL, "cannot start a process");
        sigprocmask(SIG_SETMASK, &before, NULL);
        return false;
    }
    witness_start(&child->witness, watched, config->command);
    serve_warn_of_fallback(config->service);
    return true;
}

bool child_run(const struct child_config *config, int *status, struct error *err)
{
    const sigset_t watched = watched_signals();
    struct child child = {.jupyter = find_jupyter()};
    if (!start(&child, config, &watched, err))
        return false;
    for (int number = 0; !reap(&child, config->service, status);) {
        int64_t due = watch_jupyter(&child, config->poll(config->context, number == SIGTERM));
        struct timespec wait = clock_to_timespec(pass_on_due(&child, due));
        siginfo_t info;
        number = sigtimedwait(&watched, &info, &wait);
        if (number > 0 && number != SIGCHLD)
            take_signal(&child, &info);
    }
    witness_stop(&child.witness, false);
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
