#include "kdb/run/publisher.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "base/resolve.h"
#include "share/share_dir.h"
#include "source/interval.h"
#include "source/mirror.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PUBLISH_INTERVAL (60 * SECOND)
#define PUBLISH_TIMEOUT (120 * SECOND) /* for each pack */
#define PROBE_TIMEOUT (20 * SECOND)
#define INTERRUPTED_TIMEOUT (2 * SECOND)
#define START_PATIENCE (2 * SECOND) /* with silence, before the command starts all the same */
#define AWAIT_PAUSE (MILLISECOND / 2)

/* Memory that the child shares with kdb. */
struct publish_job {
    struct exchange exchange;
    bool succeeded, another_follows;
    struct error err;
    char real[PATH_MAX]; /* the probe's result */
};

typedef bool job_function(const struct publisher *publisher, struct error *err);

static bool probe(const struct publisher *publisher, struct error *err)
{
    const struct run_config *config = publisher->config;
    return share_probe(config->shared, config->identity, publisher->job->real, err) &&
           (!config->shared_read_only || access(config->packs, F_OK) == 0 ||
            fail_at(err, ENOENT, config->shared,
                    "it has nothing for this MIOpen, which would be in %s/", config->identity));
}

static bool run_round(const struct publisher *publisher, struct error *err)
{
    return exchange_round(publisher->config, &publisher->job->exchange, err);
}

static size_t progress(const struct publisher *publisher)
{
    const struct exchange *exchange = &publisher->job->exchange;
    return traffic_total(&exchange->given) + traffic_total(&exchange->taken) + exchange->steps;
}

static void warn_once(struct publisher *publisher, const struct error *err)
{
    if (!publisher->warned)
        log_warning("%s; the job runs on%s", error_message(err).text,
                    publisher->config->shared_read_only
                        ? ", without all that the shared cache has"
                        : ", and its new kernels stay on this node until a run can publish them");
    publisher->warned = true;
}

static _Noreturn void run_job(const struct publisher *publisher, job_function *function)
{
    signal(SIGXFSZ, SIG_IGN);
    /* A scheduler signals every process of a job. Only kdb decides when to give up. */
    interrupt_watch(NULL, NULL);
    /* If it hangs for good, it must not hold the job's pipes, or the supervisor's socket, open. */
    io_close_from(STDERR_FILENO + 1);
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    struct publish_job *job = publisher->job;
    /* While the command runs, MIOpen may be writing its database. A later round will get it. */
    job->succeeded = function(publisher, &job->err) ||
                     (job->another_follows && (job->err.code == ESTALE || job->err.code == EBUSY));
    _exit(EXIT_SUCCESS);
}

static void begin(struct publisher *publisher, job_function *function, int64_t timeout)
{
    struct publish_job *job = publisher->job;
    job->succeeded = false;
    error_set(&job->err, EINTR, publisher->config->packs, "publishing was cut short");
    publisher->seen = progress(publisher);
    publisher->deadline = clock_steady() + timeout;
    publisher->pid = fork();
    if (publisher->pid == 0)
        run_job(publisher, function);
    if (publisher->pid < 0) {
        error_set_errno(&job->err, publisher->config->packs, "cannot start a process");
        warn_once(publisher, &job->err);
    }
}

/* Whether the child is still at work. child_run may have reaped it already. */
static bool is_busy(struct publisher *publisher)
{
    if (publisher->pid <= 0)
        return false;
    if (waitpid(publisher->pid, NULL, WNOHANG) == 0) {
        size_t moved = progress(publisher);
        if (moved != publisher->seen)
            publisher->deadline = clock_steady() + publisher->timeout;
        publisher->seen = moved;
        if (clock_steady() < publisher->deadline)
            return true;
        /* Not waited for: it may be stuck where even this does not reach. */
        kill(publisher->pid, SIGKILL);
        struct error err;
        error_set(&err, ETIMEDOUT, publisher->config->shared, "no answer in time");
        warn_once(publisher, &err);
        publisher->timed_out = true;
    } else if (!publisher->job->succeeded) {
        warn_once(publisher, &publisher->job->err);
    }
    publisher->pid = 0;
    return false;
}

/* After a signal the child goes on only as long as it keeps finishing packs. */
static void await(struct publisher *publisher)
{
    for (struct error err; is_busy(publisher);) {
        if (interrupt_sleep(AWAIT_PAUSE, &err))
            continue;
        if (publisher->deadline > clock_steady() + INTERRUPTED_TIMEOUT)
            publisher->deadline = clock_steady() + INTERRUPTED_TIMEOUT;
        clock_sleep(AWAIT_PAUSE);
    }
}

/* Waits for as long as the directory answers. False if the child is left at work. */
static bool await_answer(struct publisher *publisher)
{
    size_t seen = publisher->seen;
    for (int64_t since = clock_steady(); is_busy(publisher); clock_sleep(AWAIT_PAUSE)) {
        since = seen == publisher->seen ? since : clock_steady();
        seen = publisher->seen;
        if (clock_steady() - since > publisher->patience) {
            log_info("%s: no answer yet; the command starts without waiting for it",
                     publisher->config->shared);
            return false;
        }
    }
    return true;
}

static bool set_directory(struct run_config *config, char *shared, struct error *err)
{
    free(config->shared);
    free(config->packs);
    config->shared = shared;
    config->packs = shared ? path_join(shared, config->identity) : NULL;
    return allocated(config->packs, err);
}

static int64_t start_timeout(const struct publisher *publisher)
{
    return publisher->timeout < PROBE_TIMEOUT ? publisher->timeout : PROBE_TIMEOUT;
}

bool publisher_open(struct publisher *publisher, struct run_config *config, const char *given,
                    struct error *err)
{
    char *shared = path_absolute(given);
    if (!shared)
        return fail_on_path(err, given);
    if (!set_directory(config, shared, err))
        return false;
    void *memory = mmap(NULL, sizeof(struct publish_job), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return fail_memory(err);
    *publisher = (struct publisher){
        .config = config,
        .job = memory,
        .interval = interval_from("KDBFS_PUBLISH_SECONDS", PUBLISH_INTERVAL),
        .timeout = interval_from("KDBFS_PUBLISH_TIMEOUT", PUBLISH_TIMEOUT),
        .patience = interval_from("KDBFS_START_SECONDS", START_PATIENCE),
    };
    begin(publisher, probe, start_timeout(publisher));
    publisher->unseeded = !await_answer(publisher) || publisher->timed_out;
    publisher->due = clock_steady() + interval_jitter(publisher->interval);
    if (publisher->unseeded)
        return true;
    config->packs_unusable = publisher->warned && resolve_refused(&publisher->job->err);
    /* With no link on the way, polling the directory is one system call. */
    const char *real = publisher->job->real;
    return !real[0] || set_directory(config, strdup(real), err);
}

enum round {
    ROUND_FIRST, /* before the command: only takes */
    ROUND_COPY,  /* likewise, for serving without FUSE */
    ROUND_REGULAR,
    ROUND_HURRIED, /* only gives, as do the rest */
    ROUND_LAST
};

static void begin_round(struct publisher *publisher, enum round round)
{
    struct exchange *exchange = &publisher->job->exchange;
    exchange->takes = round <= ROUND_REGULAR;
    exchange->gives = round >= ROUND_REGULAR && !publisher->config->shared_read_only;
    exchange->at_start = round < ROUND_REGULAR;
    exchange->copies = round == ROUND_COPY;
    exchange->hurried = publisher->terminated;
    exchange->used = publisher->used;
    exchange->thorough = publisher->thorough;
    exchange->imports = publisher->imports;
    exchange->is_sure = publisher->is_sure;
    exchange->context = publisher->context;
    /* Each rank has a timer, and a node is to have one round in each interval. */
    exchange->rest = round == ROUND_REGULAR ? publisher->interval / 4 * 3 : 0;
    publisher->job->another_follows = round == ROUND_REGULAR || round == ROUND_HURRIED;
    publisher->thorough = false;
    if (exchange->takes || exchange->gives)
        begin(publisher, run_round,
              exchange->at_start ? start_timeout(publisher) : publisher->timeout);
}

void publisher_seed(struct publisher *publisher)
{
    if (!publisher->job || publisher->config->packs_unusable || publisher->unseeded)
        return;
    begin_round(publisher, ROUND_FIRST);
    const char *skipped = publisher->job->exchange.skipped.text;
    if (await_answer(publisher) && skipped[0])
        log_warning("%s; the job runs without the records in it", skipped);
}

bool publisher_copy_packs(struct publisher *publisher)
{
    const char *mirror = publisher->config->mirror;
    if (mirror_has_stubs(mirror) && !is_busy(publisher) && !publisher->timed_out) {
        begin_round(publisher, ROUND_COPY);
        await_answer(publisher);
    }
    return !mirror_has_stubs(mirror);
}

int64_t publisher_poll(struct publisher *publisher, bool got_sigterm)
{
    if (!publisher->job)
        return PUBLISH_INTERVAL;
    publisher->hurried |= got_sigterm;
    publisher->terminated |= got_sigterm;
    bool seeds = !is_busy(publisher) && publisher->unseeded && !publisher->hurried;
    if (publisher->pid <= 0 && (publisher->hurried || (seeds && !publisher->timed_out) ||
                                clock_steady() >= publisher->due)) {
        publisher->due = clock_steady() + interval_jitter(publisher->interval);
        begin_round(publisher, publisher->hurried ? ROUND_HURRIED
                               : seeds            ? ROUND_FIRST
                                                  : ROUND_REGULAR);
        publisher->unseeded &= !seeds;
        publisher->hurried = false;
    }
    int64_t left = (publisher->pid > 0 ? publisher->deadline : publisher->due) - clock_steady();
    return left > 0 ? left : 0;
}

void publisher_wind_down(struct publisher *publisher)
{
    publisher->thorough = true;
    publisher->hurried = true;
    publisher_poll(publisher, false);
}

static void copy_traffic(struct traffic *to, const struct traffic *from)
{
    to->kernels = from->kernels;
    to->records = from->records;
    to->rocfft = from->rocfft;
}

void publisher_finish(struct publisher *publisher, struct traffic *taken, struct traffic *given)
{
    if (!publisher->job)
        return;
    publisher->timed_out = false;
    await(publisher);
    if (!publisher->timed_out) {
        begin_round(publisher, ROUND_LAST);
        await(publisher);
    }
    copy_traffic(taken, &publisher->job->exchange.taken);
    copy_traffic(given, &publisher->job->exchange.given);
}

void publisher_close(struct publisher *publisher)
{
    if (publisher->job)
        munmap(STEAL(publisher->job), sizeof(struct publish_job));
}
