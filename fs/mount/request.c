#include "mount/request.h"

#include "base/interrupt.h"
#include "base/log.h"

#include <signal.h>
#include <stdio.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define STOP_SIGNALS                                                                               \
    (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGTERM))

static unsigned long long signal_set(const char *status, const char *field)
{
    const char *line = strstr(status, field);
    return line ? strtoull(line + strlen(field), NULL, 16) : 0;
}

/*
 * The kernel sends one INTERRUPT, for any signal, and few programs repeat a close or an unlink that
 * SIGCHLD or a timer made fail. So /proc says which are pending. A fatal one shows as SIGKILL.
 */
static bool caller_must_stop(void *context)
{
    fuse_req_t req = context;
    if (!fuse_req_interrupted(req))
        return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", fuse_req_ctx(req)->pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer status = {0};
    buffer_read_at(&status, fd, 0, 64 * 1024);
    const char *text = buffer_span(&status).data;
    return (signal_set(text, "\nSigPnd:") | signal_set(text, "\nShdPnd:")) &
           ~signal_set(text, "\nSigBlk:") & STOP_SIGNALS;
}

struct tree *request_tree(fuse_req_t req)
{
    interrupt_watch(caller_must_stop, req);
    return request_server(req)->tree;
}

struct node *request_node(fuse_req_t req, fuse_ino_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands back what it was given. */
    return id == FUSE_ROOT_ID ? tree_root(request_tree(req)) : (struct node *)(uintptr_t)id;
}

struct name request_name(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    return (struct name){request_node(req, parent), text, fuse_req_ctx(req)->pid,
                         fuse_req_ctx(req)->uid};
}

void reply_status(fuse_req_t req, bool ok, const struct error *err)
{
    if (!ok)
        log_error(err);
    /* The driver's own end is not EINTR to a caller, who would try again or take it for success. */
    bool gave_up = !ok && err->code == EINTR && !fuse_req_interrupted(req);
    fuse_reply_err(req, ok ? 0 : gave_up ? EBUSY : err->code);
}

struct fuse_entry_param reply_entry_of(const struct found *found)
{
    static const double timeouts[] = {
        [VALID_ONCE] = 0, [VALID_BRIEFLY] = 1, [VALID_UNTIL_INVALIDATED] = TIMEOUT_FOREVER};
    return (struct fuse_entry_param){
        .ino = (uintptr_t)found->node,
        .attr = found->stat,
        .attr_timeout = TIMEOUT_FOREVER,
        .entry_timeout = timeouts[found->validity],
    };
}
