#include "inject.h"

#include "tree/tree.h"

#include <dirent.h>
#include <stdarg.h>

static struct fault armed;
static unsigned calls;

void fault_arm(struct fault fault)
{
    armed = fault;
    calls = 0;
}

bool fault_disarm(void)
{
    bool struck = armed.nth && calls >= armed.nth;
    armed.nth = 0;
    return struck;
}

static bool strikes(enum fault_kind kind)
{
    if (!armed.nth || kind != armed.kind)
        return false;
    calls++;
    if (armed.persistent ? calls < armed.nth : calls != armed.nth)
        return false;
    errno = armed.code;
    return true;
}

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
#define WRAP(kind, failure, type, name, parameters, arguments)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return strikes(kind) ? failure : __real_##name arguments;                                  \
    }
#define ALLOCATOR(...) WRAP(FAULT_ALLOCATION, NULL, __VA_ARGS__)
#define WRITER(...) WRAP(FAULT_WRITE, -1, __VA_ARGS__)

ALLOCATOR(void *, malloc, (size_t size), (size))
ALLOCATOR(void *, calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(void *, realloc, (void *old, size_t size), (old, size))
ALLOCATOR(char *, strdup, (const char *text), (text))
ALLOCATOR(char *, strndup, (const char *text, size_t size), (text, size))
ALLOCATOR(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
ALLOCATOR(DIR *, opendir, (const char *path), (path))
WRAP(FAULT_ALLOCATION, -1, int, vasprintf, (char **out, const char *format, va_list values),
     (out, format, values))
WRITER(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size))
WRITER(ssize_t, pwrite64, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
WRITER(int, ftruncate64, (int fd, off_t size), (fd, size))

int __wrap_fsync(int fd);
int __wrap_fdatasync(int fd);
bool __wrap_catalog_start_watching(struct catalog *catalog, struct error *err);
void __wrap_invalidations_await(struct tree *const *awaited);

/* No power is cut here, so a sync that succeeds need not wait for the disk. */
int __wrap_fsync(int fd)
{
    (void)fd;
    return strikes(FAULT_SYNC) ? -1 : 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}

bool __wrap_catalog_start_watching(struct catalog *catalog, struct error *err)
{
    (void)catalog, (void)err;
    return true;
}

/* They are queued as usual, but no thread sends them, so each wait would run to its limit. */
void __wrap_invalidations_await(struct tree *const *awaited)
{
    (void)awaited;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
