#include "mount/loop.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/thread.h"
#include "tree/tree.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* Writers may each wait 30 s for a lock, and must never use up the threads that readers need. */
#define THREADS_MAX 1024
#define IDLE_THREADS_MAX 8

/* Room for the request's headers. */
#define BUFFER_BYTES (LOOP_WRITE_MAX + 4096)

/* Enough for a program to wake up, use an answer and ask again. */
#define SPIN_TIME (60 * MILLISECOND / 1000)
#define SPIN_PENALTY_MAX 256U

struct loop_worker {
    struct loop *loop;
    char buffer[BUFFER_BYTES];
};

struct loop {
    struct fuse_session *session;
    int device;
    int events;       /* epoll: the device, while there is no reader, and `stop` */
    int stop, ended;  /* eventfds, for the workers and for loop_wait */
    atomic_int error; /* of the device, or 0 */
    atomic_bool stopping;

    atomic_bool has_reader;
    bool may_spin;                  /* fixed */
    unsigned spin_penalty, no_spin; /* the reader's */

    struct lock lock;
    pthread_cond_t worker_left;
    unsigned workers, idle;
};

static void *work(void *context);

/* Under the lock. The new worker counts as idle. */
static bool add_worker(struct loop *loop, struct error *err)
{
    AUTO_FREE struct loop_worker *worker = allocated(malloc(sizeof *worker), err);
    if (!worker)
        return false;
    worker->loop = loop;
    pthread_t thread;
    if (!thread_start(&thread, "serve", work, worker, err))
        return false;
    pthread_detach(thread);
    loop->workers++;
    loop->idle++;
    return STEAL(worker) != NULL;
}

static void watch_device(struct loop *loop, bool watch)
{
    struct epoll_event event = {.events = (watch ? EPOLLIN : 0) | EPOLLONESHOT};
    epoll_ctl(loop->events, EPOLL_CTL_MOD, loop->device, &event);
}

/* The size of the next request, 0 if there is none yet, or -1 at the end. */
static ssize_t read_request(struct loop_worker *worker)
{
    struct loop *loop = worker->loop;
    ssize_t size = loop->stopping ? -1 : read(loop->device, worker->buffer, BUFFER_BYTES);
    /* ENOENT: the request was interrupted just now. */
    if (size >= 0 || loop->stopping)
        return size;
    if (errno == EAGAIN || errno == EINTR || errno == ENOENT)
        return 0;
    loop->error = errno == ENODEV ? 0 : errno;
    eventfd_write(loop->ended, 1);
    return -1;
}

/* Spins for the next request, and backs off exponentially when spinning finds none. */
static ssize_t await_request(struct loop_worker *worker)
{
    struct loop *loop = worker->loop;
    ssize_t size = read_request(worker);
    if (size != 0 || !loop->may_spin)
        return size;
    if (loop->no_spin) {
        loop->no_spin--;
        return 0;
    }
    for (int64_t end = clock_steady() + SPIN_TIME; size == 0 && clock_steady() < end;)
        size = read_request(worker);
    if (size == 0 && loop->spin_penalty < SPIN_PENALTY_MAX)
        loop->spin_penalty = 2 * loop->spin_penalty + 1;
    loop->spin_penalty = size == 0 ? loop->spin_penalty : loop->spin_penalty / 2;
    loop->no_spin = size == 0 ? loop->spin_penalty / 2 : 0;
    return size;
}

/* FORGET and a reader's RELEASE never block, and are often followed by another request. */
static bool is_cleanup(const char *request)
{
    struct fuse_in_header header;
    struct fuse_release_in release;
    memcpy(&header, request, sizeof header);
    memcpy(&release, request + sizeof header, sizeof release);
    return header.opcode == FUSE_FORGET || header.opcode == FUSE_BATCH_FORGET ||
           (header.opcode == FUSE_RELEASE && !tree_is_writer((int)release.fh));
}

/* Serves for as long as requests keep coming and no other thread takes over. */
static void read_and_run(struct loop_worker *worker)
{
    struct loop *loop = worker->loop;
    while (true) {
        ssize_t size = await_request(worker);
        if (size < 0)
            return;
        bool stays = size > 0 && is_cleanup(worker->buffer);
        if (!stays) {
            loop->has_reader = false;
            watch_device(loop, true);
        }
        if (size == 0)
            return;
        fuse_session_process_buf(loop->session,
                                 &(struct fuse_buf){.size = (size_t)size, .mem = worker->buffer});
        if (stays)
            continue;
        if (atomic_exchange(&loop->has_reader, true))
            return;
        watch_device(loop, false);
    }
}

/* So that someone is always waiting for the device while this thread is busy. */
static void leave_idle(struct loop *loop)
{
    GUARD(&loop->lock);
    struct error ignored; /* Requests then wait for a thread that there is. */
    if (--loop->idle == 0 && loop->workers < THREADS_MAX && !loop->stopping)
        add_worker(loop, &ignored);
}

static bool rejoin_idle(struct loop *loop)
{
    GUARD(&loop->lock);
    bool stays = loop->idle < IDLE_THREADS_MAX && !loop->stopping;
    loop->idle += stays;
    return stays;
}

static void *work(void *context)
{
    struct loop_worker *worker = context;
    struct loop *loop = worker->loop;
    do {
        /* SIGCONT or a debugger interrupts the wait, and is no reason to start another thread. */
        while (epoll_wait(loop->events, &(struct epoll_event){0}, 1, -1) < 0 && errno == EINTR)
            continue;
        leave_idle(loop);
        if (!atomic_exchange(&loop->has_reader, true))
            read_and_run(worker);
    } while (rejoin_idle(loop));
    free(worker);
    GUARD(&loop->lock);
    loop->workers--;
    pthread_cond_signal(&loop->worker_left);
    return NULL;
}

static bool set_up(struct loop *loop, struct error *err)
{
    loop->events = epoll_create1(EPOLL_CLOEXEC);
    loop->stop = eventfd(0, EFD_CLOEXEC);
    loop->ended = eventfd(0, EFD_CLOEXEC);
    if (loop->events < 0 || loop->stop < 0 || loop->ended < 0 ||
        fcntl(loop->device, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(loop->events, EPOLL_CTL_ADD, loop->stop,
                  &(struct epoll_event){.events = EPOLLIN}) != 0 ||
        epoll_ctl(loop->events, EPOLL_CTL_ADD, loop->device,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT}) != 0)
        return fail_errno(err, "cannot wait for requests");
    GUARD(&loop->lock);
    return add_worker(loop, err);
}

struct loop *loop_start(struct fuse_session *session, struct error *err)
{
    struct loop *loop = allocated(malloc(sizeof *loop), err);
    if (!loop)
        return NULL;
    *loop = (struct loop){
        .session = session,
        .device = fuse_session_fd(session),
        .may_spin = thread_count_cores() > 1,
        .lock = LOCK_INITIALIZER(RANK_LEAF),
        .worker_left = PTHREAD_COND_INITIALIZER,
    };
    if (set_up(loop, err))
        return loop;
    loop_stop(loop);
    return NULL;
}

bool loop_wait(struct loop *loop, int stop_fd, struct error *err)
{
    struct pollfd ends[] = {{.fd = loop->ended, .events = POLLIN},
                            {.fd = stop_fd, .events = POLLIN}};
    while (poll(ends, COUNT_OF(ends), -1) <= 0)
        continue;
    errno = loop->error;
    return errno == 0 || fail_errno(err, "the connection to the kernel failed");
}

void loop_stop(struct loop *loop)
{
    lock_take(&loop->lock);
    loop->stopping = true;
    eventfd_write(loop->stop, 1);
    while (loop->workers)
        lock_wait(&loop->worker_left, &loop->lock);
    lock_release(&loop->lock);
    cleanup_close(&loop->events);
    cleanup_close(&loop->stop);
    cleanup_close(&loop->ended);
    free(loop);
}
