#include "mount/serve.h"

#include "base/log.h"
#include "base/thread.h"
#include "mount/daemon.h"
#include "mount/loop.h"
#include "mount/request.h"
#include "mount/session.h"

#include <stdio.h>

__attribute__((format(printf, 2, 0))) static void log_libfuse(enum fuse_log_level level,
                                                              const char *format, va_list values)
{
    struct error message = {.code = EIO};
    vsnprintf(message.reason, sizeof message.reason, format, values);
    if (span_ends(span_of(message.reason), "\n"))
        message.reason[strlen(message.reason) - 1] = '\0';
    if (level <= FUSE_LOG_ERR)
        log_error(&message);
    else if (level == FUSE_LOG_WARNING)
        log_warning("%s", message.reason);
    else
        log_info("%s", message.reason);
}

static void on_init(void *data, struct fuse_conn_info *connection)
{
    struct server *server = data;
    server->skips_open =
        connection->capable & FUSE_CAP_NO_OPEN_SUPPORT && tree_can_skip_open(server->tree);
    server->skips_opendir = connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
    /* The tree decides for each name whether its attributes come along. */
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_HANDLE_KILLPRIV);
    /* A node never gets another target, and MIOpen follows one link five times for each load. */
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
    connection->max_write = LOOP_WRITE_MAX;
    connection->time_gran = 1;
    daemon_report_ready();
}

static fuse_ino_t node_id(const struct server *server, const struct node *node)
{
    return node == tree_root(server->tree) ? FUSE_ROOT_ID : (uintptr_t)node;
}

/* These fail only where the kernel has forgotten the node or the name, which is as good. */
static void invalidate(void *context, struct node *node, const char *name, bool data)
{
    struct server *server = context;
    if (name)
        fuse_lowlevel_notify_inval_entry(server->session, node_id(server, node), name,
                                         strlen(name));
    else if (server->root_entered)
        fuse_lowlevel_notify_inval_inode(server->session, node_id(server, node), data ? 0 : -1, 0);
}

static void *send_invalidations(void *context)
{
    struct server *server = context;
    tree_send_invalidations(server->tree, invalidate, server);
    return NULL;
}

static bool push(void *context, struct node *node, uint64_t offset, struct span bytes)
{
    struct server *server = context;
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(bytes.size);
    data.buf[0].mem = (void *)bytes.data;
    return fuse_lowlevel_notify_store(server->session, node_id(server, node), (off_t)offset, &data,
                                      FUSE_BUF_NO_SPLICE) == 0;
}

static bool run(struct server *server, int stop_fd, struct error *err)
{
    struct tree *tree = server->tree;
    pthread_t notifier;
    if (!thread_start(&notifier, "notify", send_invalidations, server, err))
        return false;
    struct loop *loop =
        tree_start_reading_ahead(tree, push, server, err) ? loop_start(server->session, err) : NULL;
    bool served = loop && loop_wait(loop, stop_fd, err);
    /* These can be stuck in the kernel behind a request, so requests are served until they end. */
    tree_stop_reading_ahead(tree);
    tree_stop_invalidations(tree);
    pthread_join(notifier, NULL);
    if (loop)
        loop_stop(loop);
    return served;
}

bool serve(struct tree *tree, const struct options *options, unsigned long flags,
           const char *mountpoint, int stop_fd, struct error *err)
{
    fuse_set_log_func(log_libfuse);
    struct fuse_lowlevel_ops handlers = {.init = on_init};
    names_add_handlers(&handlers);
    files_add_handlers(&handlers);
    attributes_add_handlers(&handlers);
    struct server server = {.tree = tree};
    server.session = session_new(options, flags, &handlers, &server, err);
    if (!server.session)
        return false;
    bool mounted = session_mount(server.session, options, flags, mountpoint, err);
    bool served = mounted && run(&server, stop_fd, err);
    session_end(server.session, options, mounted ? mountpoint : NULL);
    return served;
}
