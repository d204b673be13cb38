#include "kdb/run/publisher.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "kdb/run/census.h"
#include "kdb/run/import.h"
#include "kdb/run/own_cache.h"
#include "kdb/run/quarantine.h"
#include "share/publish.h"
#include "share/share_dir.h"
#include "source/interval.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PUBLISH_INTERVAL (60 * SECOND)
#define PUBLISH_TIMEOUT (120 * SECOND) /* for each pack */
#define PROBE_TIMEOUT (20 * SECOND)
#define INTERRUPTED_TIMEOUT (2 * SECOND)
#define AWAIT_PAUSE (2 * MILLISECOND)

/* Memory that the child shares with kdb. */
struct publish_job {
    int64_t rest;             /* do nothing if this node had a round less than so long ago */
    _Atomic size_t published; /* grows with each pack */
    bool succeeded, another_follows;
    struct error err;
    char real[PATH_MAX]; /* the probe's result */
};

typedef bool job_function(const struct publisher *publisher, struct error *err);

static bool probe(const struct publisher *publisher, struct error *err)
{
    const struct run_config *config = publisher->config;
    return share_probe(config->shared, config->identity, publisher->job->real, err);
}

static bool is_allowed(const void *context)
{
    const struct publisher *publisher = context;
    return (!publisher->is_sure || publisher->is_sure(publisher->context)) &&
           !quarantine_is_marked(publisher->config);
}

/* The user databases may have come and gone since the command started. */
static bool publish_kernels(const struct publisher *publisher, struct error *err)
{
    const struct run_config *config = publisher->config;
    AUTO(vector_free_items) struct vector paths = {0};
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    if (!userdb_list(config, &paths, err))
        return false;
    for (size_t i = 0; i < paths.count; i++)
        if (userdb_is_loose(config, paths.items[i]) &&
            (userdb_read(paths.items[i], FOR_WRITING, NULL, NULL, err) || err->code == EBUSY) &&
            !source_spec_add(&source, SOURCE_PATH, paths.items[i], err))
            return false;
    /* A key in MIOpen's own cache may be an override, which no row shows. */
    bool locked;
    if (!own_cache_add(config, &source, &locked, err))
        return false;
    if (locked)
        return fail(err, EBUSY, "another program keeps MIOpen's own cache locked");
    const struct publication publication = {
        config->packs, config->userdb, config->databases, &source, &publisher->job->published,
        is_allowed,    publisher};
    return run_config_add_stores(config, true, &source, err) && share_publish(&publication, err);
}

/* `record` is the census of the last round that succeeded on this node. */
static bool has_work(const struct publisher *publisher, const char *record, struct census *census)
{
    struct stat status;
    if (publisher->job->rest && lstat(record, &status) == 0 &&
        llabs(clock_wall() - clock_from_timespec(status.st_mtim)) < publisher->job->rest)
        return false;
    AUTO(digest_set_free) struct digest_set published = {0};
    digest_set_load(&published, record);
    census_take(publisher->config, &published, census);
    return census->added || census->busy ||
           (publisher->thorough && !digest_set_is_empty(&census->rows));
}

/* Unless thorough, it touches the shared directory only if the user has new rows. */
static bool publish_round(const struct publisher *publisher, struct error *err)
{
    const struct run_config *config = publisher->config;
    if (publisher->imports)
        import_files(config, true);
    AUTO_FREE char *record = allocated(text_format("%s/published-%016" PRIx64, config->state,
                                                   digest_of(span_of(config->packs), 0)),
                                       err);
    /* A lock of its own, so that a publisher that hangs keeps no job from starting or ending. */
    AUTO_FREE char *turn = record ? allocated(text_format("%s.lock", record), err) : NULL;
    AUTO_CLOSE int lock = -1;
    AUTO(census_free) struct census census = {0};
    if (!turn || !userdb_lock(config, turn, &lock, err))
        return false;
    if (!is_allowed(publisher) || !has_work(publisher, record, &census))
        return true;
    if (!publish_kernels(publisher, err))
        return err->code == ECANCELED;
    digest_set_save(&census.rows, record);
    return true;
}

static void warn_once(struct publisher *publisher, const struct error *err)
{
    if (!publisher->warned)
        log_warning("%s; the job runs on, and its new kernels stay on this node until a run can "
                    "publish them",
                    error_message(err).text);
    publisher->warned = true;
}

static _Noreturn void run_job(const struct publisher *publisher, job_function *function)
{
    signal(SIGXFSZ, SIG_IGN);
    /* A scheduler signals every process of a job. Only kdb decides when to give up. */
    interrupt_watch(NULL, NULL);
    /* If it hangs for good, it must not hold the job's pipes, or the supervisor's socket, open. */
    closefrom(STDERR_FILENO + 1);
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
    publisher->seen = job->published;
    publisher->deadline = clock_steady() + timeout;
    publisher->pid = fork();
    if (publisher->pid == 0)
        run_job(publisher, function);
    publisher->thorough = false;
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
        size_t published = publisher->job->published;
        if (published != publisher->seen)
            publisher->deadline = clock_steady() + publisher->timeout;
        publisher->seen = published;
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

static bool set_directory(struct run_config *config, char *shared, struct error *err)
{
    free(config->shared);
    free(config->packs);
    config->shared = shared;
    config->packs = shared ? path_join(shared, config->identity) : NULL;
    return allocated(config->packs, err);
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
    };
    begin(publisher, probe,
          publisher->timeout < PROBE_TIMEOUT ? publisher->timeout : PROBE_TIMEOUT);
    await(publisher);
    publisher->due = clock_steady() + interval_jitter(publisher->interval);
    config->packs_unusable =
        publisher->timed_out || (publisher->warned && resolve_refused(&publisher->job->err));
    /* With no link on the way, polling the directory is one system call. */
    const char *real = publisher->job->real;
    return publisher->timed_out || !real[0] || set_directory(config, strdup(real), err);
}

int64_t publisher_poll(struct publisher *publisher, bool at_once)
{
    if (!publisher->job)
        return PUBLISH_INTERVAL;
    publisher->hurried |= at_once;
    if (!is_busy(publisher) && (publisher->hurried || clock_steady() >= publisher->due)) {
        /* Each rank has a timer, and a node is to publish once in each interval. */
        publisher->job->rest = publisher->hurried ? 0 : publisher->interval / 4 * 3;
        publisher->hurried = false;
        publisher->job->another_follows = true;
        publisher->due = clock_steady() + interval_jitter(publisher->interval);
        begin(publisher, publish_round, publisher->timeout);
    }
    int64_t left = (publisher->pid > 0 ? publisher->deadline : publisher->due) - clock_steady();
    return left > 0 ? left : 0;
}

void publisher_wind_down(struct publisher *publisher)
{
    publisher->thorough = true;
    publisher_poll(publisher, true);
}

void publisher_finish(struct publisher *publisher)
{
    if (!publisher->job)
        return;
    publisher->timed_out = false;
    await(publisher);
    if (!publisher->timed_out) {
        publisher->job->rest = 0;
        publisher->job->another_follows = false;
        begin(publisher, publish_round, publisher->timeout);
        await(publisher);
    }
    size_t count = publisher->job->published;
    if (count)
        log_info("published %zu kernel%s in %s", count, plural(count), publisher->config->packs);
}

void publisher_close(struct publisher *publisher)
{
    if (publisher->job)
        munmap(STEAL(publisher->job), sizeof(struct publish_job));
}
