#include "store/descriptor.h"

#include "base/directory.h"
#include "base/lock.h"

#include <fcntl.h>

LIST_HEAD(holders, lock_holder);

static struct lock lock = LOCK_INITIALIZER(RANK_POOL);
static pthread_cond_t closed = PTHREAD_COND_INITIALIZER;
static struct holders holders;
static struct holders closing; /* files with a close under way, which a new holder waits for */

static struct lock_holder *find(const struct holders *list, const struct stamp *file)
{
    struct lock_holder *holder = LIST_FIRST(list);
    while (holder && !stamp_same_file(holder->file, file))
        holder = LIST_NEXT(holder, link);
    return holder;
}

void descriptor_close(struct descriptor *descriptor)
{
    struct stamp file = *descriptor->file;
    struct lock_holder closer = {.file = &file};
    {
        GUARD(&lock);
        struct lock_holder *holder = find(&holders, &file);
        if (holder) {
            descriptor->file = holder->file;
            SLIST_INSERT_HEAD(&holder->parked, descriptor, link);
            return;
        }
        LIST_INSERT_HEAD(&closing, &closer, link);
    }
    descriptor->close(descriptor);
    GUARD(&lock);
    LIST_REMOVE(&closer, link);
    pthread_cond_broadcast(&closed);
}

void lock_holder_add(struct lock_holder *holder, const struct stamp *file)
{
    GUARD(&lock);
    while (find(&closing, file))
        lock_wait(&closed, &lock);
    holder->file = file;
    LIST_INSERT_HEAD(&holders, holder, link);
}

bool lock_holder_exists(const struct stamp *file)
{
    GUARD(&lock);
    return find(&holders, file) != NULL;
}

void lock_holder_remove(struct lock_holder *holder)
{
    if (!holder->file)
        return;
    lock_take(&lock);
    LIST_REMOVE(holder, link);
    lock_release(&lock);
    for (struct descriptor *parked; (parked = SLIST_FIRST(&holder->parked));) {
        SLIST_REMOVE_HEAD(&holder->parked, link);
        descriptor_close(parked);
    }
    holder->file = NULL;
}

struct head_reader {
    struct descriptor descriptor;
    int fd;
};

static void close_reader(struct descriptor *descriptor)
{
    cleanup_close(&((struct head_reader *)descriptor)->fd);
    free(descriptor);
}

/* Uses a parked one again, so that they do not pile up. */
static struct head_reader *take_parked_reader(const struct stamp *file)
{
    GUARD(&lock);
    struct lock_holder *holder = find(&holders, file);
    struct descriptor *parked = holder ? SLIST_FIRST(&holder->parked) : NULL;
    while (parked && parked->close != close_reader)
        parked = SLIST_NEXT(parked, link);
    if (parked)
        SLIST_REMOVE(&holder->parked, parked, descriptor, link);
    return (struct head_reader *)parked;
}

bool descriptor_read_head(const char *path, const struct stamp *file, struct file_head *head,
                          struct error *err)
{
    struct head_reader *reader = take_parked_reader(file);
    if (!reader && (reader = malloc(sizeof *reader)))
        reader->fd = safe_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
    if (!reader)
        return fail_memory(err);
    struct stat status = {0};
    ssize_t size = reader->fd >= 0 && fstat(reader->fd, &status) == 0
                       ? pread(reader->fd, head->bytes, sizeof head->bytes, 0)
                       : -1;
    bool read = size >= 0 || fail_errno(err, "cannot read it");
    struct flock other = {.l_type = F_RDLCK};
    head->size = (size_t)size;
    head->write_locked = read && head->asks_for_lock &&
                         fcntl(reader->fd, F_OFD_GETLK, &other) == 0 && other.l_type == F_WRLCK;
    struct stamp found = stamp_of(&status);
    reader->descriptor = (struct descriptor){&found, close_reader, {NULL}};
    descriptor_close(&reader->descriptor);
    return read && (stamp_same_file(&found, file) ||
                    fail(err, ESTALE, "it changed while it was being opened"));
}
