#include "kdb/run/serve.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/path.h"
#include "kdb/run/cache.h"
#include "kdb/run/stores.h"
#include "kdb/run/userdb.h"

#include <fcntl.h>

#define LOCK_PATIENCE (200 * MILLISECOND)
#define SPARE_DESCRIPTORS 16

/* True once the first wait began more than a moment ago. `context` starts as 0. */
static bool has_waited_long(void *context)
{
    int64_t *deadline = context;
    if (!*deadline)
        *deadline = clock_steady() + LOCK_PATIENCE;
    return clock_steady() > *deadline;
}

/*
 * Files cannot catch up later as a mount does. So a user database is left out only if its lock
 * outlasts the usual ones, such as that of another rank that is closing it.
 */
static struct catalog *open_stores(const struct run_config *run, const struct source_spec *source,
                                   bool *complete, struct error *err)
{
    struct catalog_config config = {.spec = source, .userdb = run->databases, .sysdb = run->sysdb};
    int64_t deadline = 0;
    interrupt_watch(has_waited_long, &deadline);
    struct catalog *catalog = catalog_open(&config, err);
    interrupt_watch(NULL, NULL);
    *complete = catalog != NULL;
    config.no_wait = true;
    return catalog ? catalog : catalog_open(&config, err);
}

bool serve_files(struct service *service, const struct run_config *config,
                 const struct source_spec *source, struct error *err)
{
    bool complete = false;
    AUTO_CLOSE int lock = -1;
    AUTO(stores_free) struct stores stores = {0};
    if (!userdb_lock(config, NULL, &lock, err) ||
        (!config->embedded && !stores_survey(&stores, config, source, err)))
        return false;
    AUTO(cleanup_catalog) struct catalog *catalog = NULL;
    if (!stores.current && !(catalog = open_stores(config, source, &complete, err)))
        return false;
    if (config->embedded) {
        service->top = allocated(strdup(config->files), err);
        return service->top && cache_serve(config, catalog, complete, err);
    }
    service->db = allocated(path_join(service->supervisor.scratch, "db"), err);
    return service->db && (!catalog || stores_update(&stores, catalog, complete, err)) &&
           stores_serve(&stores, service->db, err);
}

/* A store that cannot be opened is left out, which would leave the job colder than bare. */
static bool has_descriptors(struct error *err)
{
    int spare[SPARE_DESCRIPTORS], count = 0;
    while (count < SPARE_DESCRIPTORS && (spare[count] = fcntl(STDIN_FILENO, F_DUPFD, 0)) >= 0)
        count++;
    bool enough = count == SPARE_DESCRIPTORS || fail_errno(err, "cannot open the stores");
    while (count > 0)
        close(spare[--count]);
    return enough;
}

/* If the driver failed over a store rather than over FUSE, serve_files fails in the same way. */
bool serve_start(struct service *service, const struct run_config *config,
                 const struct source_spec *source, bool use_fuse, struct error *err)
{
    if (!has_descriptors(err) ||
        !supervisor_start(&service->supervisor, config, source, use_fuse, err))
        return false;
    service->mounted = use_fuse ? supervisor_wait(&service->supervisor, &service->why_not)
                                : fail(&service->why_not, 0, "--no-fuse");
    if (!service->mounted)
        return true;
    service->top = allocated(strdup(service->supervisor.mountpoint), err);
    service->db = service->top ? allocated(path_join(service->top, ".miopen/db"), err) : NULL;
    return service->db != NULL;
}

void serve_warn_of_fallback(const struct service *service)
{
    const struct error *why = &service->why_not;
    if (!service->mounted && why->code)
        log_warning("cannot mount: %s; serving real files instead, as --no-fuse does%s%s",
                    why->reason, why->remedy[0] ? "; for a mount, " : "", why->remedy);
}

void serve_reaped(struct service *service, pid_t pid)
{
    if (pid != service->supervisor.pid)
        return;
    supervisor_was_killed(&service->supervisor);
    if (service->mounted)
        log_warning("kdbfs's supervisor was killed, so the command gets no more kernels from it");
}

void serve_stop(struct service *service)
{
    supervisor_stop(&service->supervisor);
}

void serve_free(struct service *service)
{
    serve_stop(service);
    free(service->top);
    free(service->db);
}
