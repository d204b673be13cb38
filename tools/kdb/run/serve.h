/* Puts the stores where the job's MIOpen can read them: in a mount, else in real files. */
#pragma once

#include "kdb/run/supervisor.h"

struct service {
    struct supervisor supervisor;
    bool mounted;
    struct error why_not; /* it is not; its code is 0 if no mount was wanted */
    char *top, *db;       /* for KDBFS_MOUNT and MIOPEN_SYSTEM_DB_PATH */
};

/* Fills the zeroed `service`, which is to be freed even after a failure. */
bool serve_start(struct service *service, const struct run_config *config,
                 const struct source_spec *source, bool use_fuse, struct error *err);

/* Follows serve_start if that has not `mounted`. */
bool serve_files(struct service *service, const struct run_config *config,
                 const struct source_spec *source, struct error *err);

/* Call it once the command is sure to get the files, so that a run has one such warning. */
void serve_warn_of_fallback(const struct service *service);

/* The caller has waited for this child of kdb's, which may be the supervisor. */
void serve_reaped(struct service *service, pid_t pid);

/* Once the command has ended. May be called again. */
void serve_stop(struct service *service);
void serve_free(struct service *service);
