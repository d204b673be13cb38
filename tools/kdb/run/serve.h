/* Puts the stores where the job's MIOpen can read them: in a mount, else in real files. */
#pragma once

#include "kdb/run/supervisor.h"

struct service {
    struct supervisor supervisor;
    bool mounted;
    struct error why_not; /* it is not */
    char *top, *db;       /* for KDBFS_MOUNT and MIOPEN_SYSTEM_DB_PATH */
};

/* Fills the zeroed `service`, which is to be freed even after a failure. */
bool serve_start(struct service *service, const struct run_config *config,
                 const struct source_spec *source, bool use_fuse, struct error *err);

/* Once the command has ended. May be called again. */
void serve_stop(struct service *service);
void serve_free(struct service *service);
