/*
 * When to publish. kdb itself never touches the shared directory here: a short-lived child does,
 * and is given up if the filesystem does not answer. All trouble together gets one warning.
 */
#include "kdb/run/run.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "source/interval.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define PUBLISH_INTERVAL (60 * SECOND)
#define PUBLISH_TIMEOUT (120 * SECOND) /* for each pack */
#define PROBE_TIMEOUT (20 * SECOND)
#define INTERRUPTED_TIMEOUT (2 * SECOND)

/* Memory that the child shares with kdb. */
struct errand {
    struct round round;
    bool succeeded;
    struct error err;
    char real[PATH_MAX]; /* the probe's result */
};

typedef bool errand_function(const struct plan *plan, struct errand *errand);

static bool probe(const struct plan *plan, struct errand *errand)
{
    struct stat status;
    if (!realpath(plan->shared, errand->real) || stat(errand->real, &status) != 0) {
        errand->real[0] = '\0';
        return fail_errno(&errand->err, "%s", plan->shared);
    }
    if (!S_ISDIR(status.st_mode))
        return fail_at(&errand->err, ENOTDIR, plan->shared, "not a directory");
    return access(plan->packs, R_OK | X_OK) == 0 || errno == ENOENT ||
           fail_errno(&errand->err, "%s", plan->packs);
}

static bool publish(const struct plan *plan, struct errand *errand)
{
    return publish_round(plan, &errand->round, &errand->err);
}

static void warn_once(struct publisher *publisher, const struct error *err)
{
    if (!publisher->warned)
        log_warning("%s; the job runs on, and its new kernels stay on this node until a run can "
                    "publish them",
                    error_message(err).text);
    publisher->warned = true;
}

static _Noreturn void run_errand(const struct plan *plan, errand_function *function,
                                 struct errand *errand)
{
    signal(SIGXFSZ, SIG_IGN);
    /* If it hangs for good, it must not hold the job's pipes, or the keeper's line, open. */
    closefrom(STDERR_FILENO + 1);
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    errand->succeeded = function(plan, errand);
    _exit(EXIT_SUCCESS);
}

static void begin(struct publisher *publisher, errand_function *function, int64_t timeout)
{
    struct errand *errand = publisher->errand;
    errand->succeeded = false;
    errand->round.thorough = publisher->thorough;
    publisher->thorough = false;
    errand->round.imports = publisher->imports;
    error_set(&errand->err, EINTR, publisher->plan->packs, "publishing was cut short");
    publisher->seen = errand->round.published;
    publisher->deadline = clock_steady() + timeout;
    publisher->pid = fork();
    if (publisher->pid == 0)
        run_errand(publisher->plan, function, errand);
    if (publisher->pid < 0) {
        error_set_errno(&errand->err, publisher->plan->packs, "cannot start a process");
        warn_once(publisher, &errand->err);
    }
}

/* Whether the child is still at work. child_run may have reaped it already. */
static bool is_busy(struct publisher *publisher)
{
    if (publisher->pid <= 0)
        return false;
    struct errand *errand = publisher->errand;
    if (waitpid(publisher->pid, NULL, WNOHANG) == 0) {
        size_t published = errand->round.published;
        if (published != publisher->seen)
            publisher->deadline = clock_steady() + publisher->timeout;
        publisher->seen = published;
        if (clock_steady() < publisher->deadline)
            return true;
        /* Not waited for: it may be stuck where even this does not reach. */
        kill(publisher->pid, SIGKILL);
        struct error err;
        error_set(&err, ETIMEDOUT, publisher->plan->shared, "no answer in time");
        warn_once(publisher, &err);
        publisher->timed_out = true;
    } else if (!errand->succeeded) {
        warn_once(publisher, &errand->err);
    }
    publisher->pid = 0;
    return false;
}

static void await(struct publisher *publisher)
{
    while (is_busy(publisher)) {
        sigset_t pending;
        int64_t soon = clock_steady() + INTERRUPTED_TIMEOUT;
        if (sigpending(&pending) == 0 && sigismember(&pending, SIGINT) &&
            soon < publisher->deadline)
            publisher->deadline = soon;
        clock_sleep(2 * MILLISECOND);
    }
}

static bool set_directory(struct plan *plan, char *shared, struct error *err)
{
    free(plan->shared);
    free(plan->packs);
    plan->shared = shared;
    plan->packs = shared ? path_join(shared, plan->identity) : NULL;
    return allocated(plan->packs, err);
}

bool publisher_open(struct publisher *publisher, struct plan *plan, const char *given,
                    struct error *err)
{
    char *shared = path_absolute(given);
    if (!shared)
        return fail_errno(err, "%s", given);
    if (!set_directory(plan, shared, err))
        return false;
    void *memory = mmap(NULL, sizeof(struct errand), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return fail_memory(err);
    *publisher = (struct publisher){
        .plan = plan,
        .errand = memory,
        .interval = interval_from("KDBFS_PUBLISH_SECONDS", PUBLISH_INTERVAL),
        .timeout = interval_from("KDBFS_PUBLISH_TIMEOUT", PUBLISH_TIMEOUT),
    };
    begin(publisher, probe,
          publisher->timeout < PROBE_TIMEOUT ? publisher->timeout : PROBE_TIMEOUT);
    await(publisher);
    publisher->due = clock_steady() + interval_jitter(publisher->interval);
    plan->packs_hang = publisher->timed_out;
    /* With no link on the way, a look at the directory is one system call. */
    const char *real = publisher->errand->real;
    return plan->packs_hang || !real[0] || set_directory(plan, strdup(real), err);
}

int64_t publisher_tend(struct publisher *publisher, bool at_once)
{
    if (!publisher->errand)
        return PUBLISH_INTERVAL;
    publisher->hurried |= at_once;
    if (!is_busy(publisher) && (publisher->hurried || clock_steady() >= publisher->due)) {
        /* Each rank has a timer, and a node is to publish once in each interval. */
        publisher->errand->round.rest = publisher->hurried ? 0 : publisher->interval / 4 * 3;
        publisher->hurried = false;
        publisher->due = clock_steady() + interval_jitter(publisher->interval);
        begin(publisher, publish, publisher->timeout);
    }
    int64_t left = (publisher->pid > 0 ? publisher->deadline : publisher->due) - clock_steady();
    return left > 0 ? left : 0;
}

void publisher_wind_down(struct publisher *publisher)
{
    publisher->thorough = true;
    publisher_tend(publisher, true);
}

void publisher_finish(struct publisher *publisher)
{
    if (!publisher->errand)
        return;
    struct round *round = &publisher->errand->round;
    publisher->timed_out = false;
    await(publisher);
    if (!publisher->timed_out) {
        round->rest = 0;
        begin(publisher, publish, publisher->timeout);
        await(publisher);
    }
    size_t count = round->published;
    if (count)
        log_info("published %zu kernel%s in %s", count, plural(count), publisher->plan->packs);
}

void publisher_close(struct publisher *publisher)
{
    if (publisher->errand)
        munmap(STEAL(publisher->errand), sizeof(struct errand));
}
