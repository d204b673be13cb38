/* Which kernels the job has used (base/use.h), for the records of share/usage.h. */
#pragma once

#include "kdb/run/census.h"
#include "share/usage.h"

/* Zeroed, it does nothing. */
struct uses {
    const struct run_config *config;
    char *notes;
    int running;   /* holds the shared lock on RUNNING_FILE, if there is a `config` */
    uint64_t read; /* how much of the notes */
    struct digest_set used;
    int64_t due; /* of the next record while the job runs */
};

/* Once the userdb is chosen. From then on `kdb prune` knows that a job is running. */
void uses_begin(struct uses *uses, const struct run_config *config);

/* The path of the notes of the run that has this private directory. The caller frees it. */
char *uses_path(const char *scratch);

/* Takes in the new notes, and now and then records them, since the run may end by SIGKILL. */
void uses_poll(struct uses *uses);

void uses_add_compiled(struct uses *uses, const struct census *census);

/* Records, in the directory of a cache, the job's library and that it uses these kernels now. */
bool uses_record(const struct run_config *config, struct digest_set *used, const char *cache,
                 struct error *err);

void uses_free(struct uses *uses);
