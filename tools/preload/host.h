/*
 * The MIOpen that called: its own cache functions, and the allocator that will free a result.
 * Callable from any thread, with no lock of its own, and errno is left alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The symbol names of one release's LoadBinary and SaveBinary. */
struct signature {
    const char *load;
    const char *save;
};

struct host {
    void *load; /* NULL if no loaded library defines it */
    void *save;
    void *(*operator_new)(size_t size, const void *nothrow);
    void (*operator_delete)(void *memory);
};

/* `caller` is a return address. The library found stays loaded for good, since the answer is kept.
 */
struct host host_find(const struct signature *signature, const void *caller);

/*
 * A file-cache build's LoadBinary has the same symbol name, but returns a path instead of the code.
 * Only the name of its SaveBinary gives it away.
 */
static inline bool host_takes_code(const struct host *host)
{
    return host->save || !host->load;
}

/* Memory that the host's std::allocator can free, or NULL. */
void *host_allocate(const struct host *host, size_t size);
void host_free(const struct host *host, void *memory);
