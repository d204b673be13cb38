#include "preload/host.h"

#include "preload/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPERATOR_NEW_NOTHROW "_ZnwmRKSt9nothrow_t"
#define OPERATOR_DELETE "_ZdlPv"

/* One for each place in MIOpen that calls. The list only grows, so readers need no lock. */
struct call_site {
    const struct signature *signature;
    const void *caller;
    struct host host;
    struct call_site *next;
};

static _Atomic(struct call_site *) call_sites;

/* No MIOpen has both string ABIs. Two copies of this library would call each other for ever. */
static bool is_this_library(void *library)
{
    return dlsym(library, LOAD_40_CXX11) && dlsym(library, LOAD_40_OLD);
}

/* In the dynamic linker's order: a program's own allocator comes before libstdc++'s. */
static void find_function(void *library, const char *name, void *function)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    if (!symbol)
        symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
}

static bool try_library(const char *path, const struct signature *signature, struct host *host)
{
    void *library = path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return false;
    host->load = is_this_library(library) ? NULL : dlsym(library, signature->load);
    if (!host->load) {
        dlclose(library);
        return false;
    }
    host->save = dlsym(library, signature->save);
    find_function(library, OPERATOR_NEW_NOTHROW, &host->operator_new);
    find_function(library, OPERATOR_DELETE, &host->operator_delete);
    return true;
}

struct position {
    size_t left;
    char path[PATH_MAX];
};

/* Only copies the path: dlopen from here would take the loader's locks in the wrong order. */
static int take_path(struct dl_phdr_info *library, size_t size, void *context)
{
    struct position *position = context;
    (void)size;
    if (position->left-- > 0)
        return 0;
    snprintf(position->path, sizeof position->path, "%s", library->dlpi_name);
    return 1;
}

/* RTLD_NEXT does not see a library that came in with RTLD_LOCAL, as Python's do. */
static struct host search(const struct signature *signature, const void *caller)
{
    struct host host = {0};
    Dl_info place;
    if (dladdr(caller, &place) && try_library(place.dli_fname, signature, &host))
        return host;
    for (size_t index = 0;; index++) {
        struct position position = {.left = index};
        if (!dl_iterate_phdr(take_path, &position) || try_library(position.path, signature, &host))
            return host;
    }
}

struct host host_find(const struct signature *signature, const void *caller)
{
    for (const struct call_site *site = call_sites; site; site = site->next)
        if (site->signature == signature && site->caller == caller)
            return site->host;

    int saved = errno;
    struct host host = search(signature, caller);
    dlerror(); /* The program must not meet the failures of our look-ups. */
    struct call_site *site = host.load ? malloc(sizeof *site) : NULL;
    if (site) {
        *site = (struct call_site){signature, caller, host, call_sites};
        while (!atomic_compare_exchange_weak(&call_sites, &site->next, site))
            continue;
    }
    errno = saved;
    return host;
}

/* A libstdc++ that is linked in and hidden cannot be found, but it is known to use malloc. */
static bool has_allocator(const struct host *host)
{
    return host->operator_new && host->operator_delete;
}

void *host_allocate(const struct host *host, size_t size)
{
    static const char nothrow = 0;
    return has_allocator(host) ? host->operator_new(size, &nothrow) : malloc(size);
}

void host_free(const struct host *host, void *memory)
{
    (has_allocator(host) ? host->operator_delete : free)(memory);
}
