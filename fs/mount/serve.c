#include "mount/serve.h"

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "mount/daemon.h"
#include "mount/loop.h"
#include "mount/request.h"
#include "mount/rights.h"

#include <stdio.h>
#include <sys/mount.h>

/* mount(2) refuses a source as long as PATH_MAX, and SOURCE may list any number of stores. */
#define FSNAME_MAX 1024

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

/* Only what every libfuse from 3.14 takes. Its other atime flags would change nothing here. */
static bool list_fuse_options(const struct options *options, unsigned long flags, char **list)
{
    AUTO_FREE char *fsname =
        text_format("fsname=%.*s", FSNAME_MAX, options->fsname ? options->fsname : options->source);
    const char *const items[] = {
        fsname,
        "subtype=kdbfs",
        "nosuid",
        "nodev",
        flags & MS_RDONLY ? "ro" : "rw",
        flags & MS_NOEXEC ? "noexec" : NULL,
        flags & MS_SYNCHRONOUS ? "sync" : NULL,
        flags & MS_DIRSYNC ? "dirsync" : NULL,
        flags & MS_NOATIME ? "noatime" : NULL,
        options->allow_other ? "allow_other" : NULL,
        options->allow_root ? "allow_root" : NULL,
        /* The kernel checks modes, unless that would lock a user out of their own mount. */
        options->default_permissions || getuid() == 0 || getuid() == options->uid
            ? "default_permissions"
            : NULL,
        options->auto_unmount ? "auto_unmount" : NULL,
        options->debug ? "debug" : NULL,
    };
    bool ok = fsname != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(items); i++)
        ok = !items[i] || fuse_opt_add_opt_escaped(list, items[i]) == 0;
    for (size_t i = 0; ok && i < options->labels.count; i++)
        ok = fuse_opt_add_opt_escaped(list, options->labels.items[i]) == 0;
    return ok;
}

static void on_init(void *data, struct fuse_conn_info *connection)
{
    struct server *server = data;
    server->skips_open =
        connection->capable & FUSE_CAP_NO_OPEN_SUPPORT && tree_can_skip_open(server->tree);
    server->skips_opendir = connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
    /* The tree decides for each name whether its attributes come along. */
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_HANDLE_KILLPRIV);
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

static bool push(void *context, struct node *node, struct span bytes)
{
    struct server *server = context;
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(bytes.size);
    data.buf[0].mem = (void *)bytes.data;
    return fuse_lowlevel_notify_store(server->session, node_id(server, node), 0, &data,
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
    fuse_session_unmount(server->session);
    return served;
}

bool serve(struct tree *tree, const struct options *options, unsigned long flags,
           const char *mountpoint, int stop_fd, struct error *err)
{
    fuse_set_log_func(log_libfuse);
    AUTO_FREE char *list = NULL;
    AUTO(fuse_opt_free_args) struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
    if (!list_fuse_options(options, flags, &list) || fuse_opt_add_arg(&args, "kdbfs") != 0 ||
        fuse_opt_add_arg(&args, "-o") != 0 || fuse_opt_add_arg(&args, list) != 0)
        return fail_memory(err);
    struct fuse_lowlevel_ops handlers = {.init = on_init};
    names_add_handlers(&handlers);
    files_add_handlers(&handlers);
    attributes_add_handlers(&handlers);
    struct server server = {.tree = tree};
    server.session = fuse_session_new(&args, &handlers, sizeof handlers, &server);
    if (!server.session)
        return fail(err, EINVAL, "cannot start a FUSE session");
    bool ok = fuse_session_mount(server.session, mountpoint) == 0
                  ? run(&server, stop_fd, err)
                  : fail_at(err, EPERM, options->mountpoint,
                            "the system refused the mount" REMEDY "%s", rights_remedy());
    fuse_session_destroy(server.session);
    return ok;
}
