#include "mount/serve.h"

#include "base/thread.h"
#include "mount/requests.h"

#include <poll.h>

/* Writers may each wait 30 s for a lock, and must never use up the threads that readers need. */
#define THREADS_MAX 1024
#define IDLE_THREADS_MAX 8

struct server {
    struct service service;
    struct fuse_session *session;
};

struct server *server_new(struct tree *tree, struct fuse_args *args, struct error *err)
{
    AUTO_FREE struct server *server = allocated(calloc(1, sizeof *server), err);
    if (!server)
        return NULL;
    server->service.tree = tree;
    server->session =
        fuse_session_new(args, &request_handlers, sizeof request_handlers, &server->service);
    return server->session ? STEAL(server) : fail_null(err, EINVAL, "cannot start a FUSE session");
}

struct fuse_session *server_session(const struct server *server)
{
    return server->session;
}

/* These fail only where the kernel has forgotten the node or the name, which is as good. */
static void invalidate(void *context, struct node *node, const char *name)
{
    struct server *server = context;
    fuse_ino_t id = request_node_id(&server->service, node);
    if (name)
        fuse_lowlevel_notify_inval_entry(server->session, id, name, strlen(name));
    else
        fuse_lowlevel_notify_inval_inode(server->session, id, 0, 0);
}

static void *send_notices(void *context)
{
    struct server *server = context;
    tree_send_notices(server->service.tree, invalidate, server);
    return NULL;
}

/* A notice can be stuck behind a request that holds its directory, so requests are still served. */
static void join_notifier(struct server *server, pthread_t notifier)
{
    tree_stop_notices(server->service.tree);
    struct fuse_buf request = {0};
    struct pollfd device = {.fd = fuse_session_fd(server->session), .events = POLLIN};
    while (pthread_tryjoin_np(notifier, NULL) == EBUSY) {
        fuse_session_reset(server->session);
        if (poll(&device, 1, 1) > 0 && device.revents == POLLIN &&
            fuse_session_receive_buf(server->session, &request) > 0)
            fuse_session_process_buf(server->session, &request);
    }
    free(request.mem);
}

static void free_config(struct fuse_loop_config *const *config)
{
    fuse_loop_cfg_destroy(*config);
}

bool server_run(struct server *server, void (*ready)(void *context), void *context,
                struct error *err)
{
    server->service.ready = ready;
    server->service.ready_context = context;
    AUTO(free_config) struct fuse_loop_config *config = allocated(fuse_loop_cfg_create(), err);
    pthread_t notifier;
    if (!config || !thread_start(&notifier, "notify", send_notices, server, err))
        return false;
    fuse_loop_cfg_set_max_threads(config, THREADS_MAX);
    fuse_loop_cfg_set_idle_threads(config, IDLE_THREADS_MAX);
    int result = fuse_session_loop_mt(server->session, config);
    join_notifier(server, notifier);
    errno = -result;
    return result >= 0 || fail_errno(err, "the connection to the kernel failed");
}

void server_free(struct server *server)
{
    fuse_session_destroy(server->session);
    free(server);
}
