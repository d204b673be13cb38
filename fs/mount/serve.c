#include "mount/serve.h"

#include "base/thread.h"
#include "mount/loop.h"
#include "mount/requests.h"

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

static bool push(void *context, struct node *node, struct span bytes)
{
    struct server *server = context;
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(bytes.size);
    data.buf[0].mem = (void *)bytes.data;
    return fuse_lowlevel_notify_store(server->session, request_node_id(&server->service, node), 0,
                                      &data, FUSE_BUF_NO_SPLICE) == 0;
}

bool server_run(struct server *server, struct error *err)
{
    struct tree *tree = server->service.tree;
    pthread_t notifier;
    if (!thread_start(&notifier, "notify", send_notices, server, err))
        return false;
    struct loop *loop =
        tree_start_reading_ahead(tree, push, server, err) ? loop_start(server->session, err) : NULL;
    bool served = loop && loop_wait(loop, err);
    /* These can be stuck in the kernel behind a request, so requests are served until they end. */
    tree_stop_reading_ahead(tree);
    tree_stop_notices(tree);
    pthread_join(notifier, NULL);
    if (loop)
        loop_stop(loop);
    return served;
}

void server_free(struct server *server)
{
    fuse_session_destroy(server->session);
    free(server);
}
