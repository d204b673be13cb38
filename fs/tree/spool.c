#include "tree/spool.h"

#include "base/directory.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/owner.h"
#include "base/tmpfile.h"
#include "catalog/catalog.h"

#include <stdatomic.h>

#define ONE_IN_MEMORY_MAX (2 * MIB)
#define ALL_IN_MEMORY_MAX (8 * MIB)

static atomic_size_t all_in_memory;

static void free_memory(struct spool *spool)
{
    all_in_memory -= spool->memory.size;
    buffer_free(&spool->memory);
}

void spool_clear(struct spool *spool)
{
    lock_check_io();
    free_memory(spool);
    cleanup_close(&spool->fd);
    *spool = (struct spool){spool->catalog, .fd = -1};
}

static bool fail_disk(struct error *err)
{
    return fail_errno(err, "cannot keep unsaved data beside the user database");
}

static bool move_to_disk(struct spool *spool, struct error *err)
{
    AUTO_FREE char *directory = allocated(catalog_user_directory(spool->catalog), err);
    AUTO_CLOSE int at = directory ? directory_open(directory, true, err) : -1;
    if (at < 0)
        return false;
    AUTO_ACTING(acting);
    AUTO_CLOSE int fd = act_as_owner_of(&acting, at) ? tmpfile_scratch(at, ".") : -1;
    if (fd < 0)
        return fail_errno_at(err, directory, "cannot keep unsaved data there");
    if (!io_write_at(fd, 0, buffer_span(&spool->memory)))
        return fail_disk(err);
    spool->fd = steal_fd(&fd);
    free_memory(spool);
    return true;
}

static bool resize_memory(struct spool *spool, size_t size)
{
    size_t old = spool->memory.size;
    if (size > old) {
        if (size > ONE_IN_MEMORY_MAX || all_in_memory + size - old > ALL_IN_MEMORY_MAX)
            return false;
        char *gap = buffer_reserve(&spool->memory, size - old);
        spool->memory.failed = false; /* The disk may still have room. */
        if (!gap)
            return false;
        memset(gap, 0, size - old);
    }
    buffer_resize(&spool->memory, size);
    all_in_memory += size - old;
    spool->size = size;
    return true;
}

bool spool_resize(struct spool *spool, size_t size, struct error *err)
{
    lock_check_io();
    if (size == 0)
        spool_clear(spool);
    if (spool->fd < 0 && resize_memory(spool, size))
        return true;
    if (spool->fd < 0 && !move_to_disk(spool, err))
        return false;
    if (ftruncate(spool->fd, (off_t)size) != 0)
        return fail_disk(err);
    spool->size = size;
    return true;
}

bool spool_write(struct spool *spool, size_t offset, struct span bytes, struct error *err)
{
    if (bytes.size == 0)
        return true;
    if (offset + bytes.size > spool->size && !spool_resize(spool, offset + bytes.size, err))
        return false;
    if (spool->fd >= 0)
        return io_write_at(spool->fd, offset, bytes) || fail_disk(err);
    memcpy(spool->memory.data + offset, bytes.data, bytes.size);
    return true;
}

bool spool_read(const struct spool *spool, uint64_t offset, size_t size, struct buffer *out,
                struct error *err)
{
    if (offset >= spool->size)
        return true;
    size = size < spool->size - offset ? size : spool->size - offset;
    if (spool->fd < 0) {
        buffer_add(out, (struct span){spool->memory.data + offset, size});
        return buffer_ok(out, err);
    }
    return buffer_read_at(out, spool->fd, offset, size) ||
           fail_errno(err, "cannot read unsaved data back");
}
