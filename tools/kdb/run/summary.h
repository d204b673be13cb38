/* What a run did, as its last line, as --report's JSON, and for --expect-warm. */
#pragma once

#include "kdb/run/census.h"
#include "kdb/run/exchange.h"
#include "kdb/run/loaded.h"
#include "kdb/run/records.h"

/* Zeroed, with a `config`, it is that of a command which ran without kdbfs. */
struct summary {
    const struct run_config *config;
    bool served;
    struct sight sight;
    struct buffer remark; /* loaded_remark's */
    struct census kernels, rocfft;
    size_t keyless; /* new kernels that are files alone */
    struct searches searches;
    struct traffic taken, given;
    int status; /* the command's wait status */
};

void summary_free(struct summary *summary);

/* Checks --report before the command runs, removes an old one, and gives its resolved path. */
char *summary_check_report(const char *given, struct error *err);

void summary_log(const struct summary *summary);
bool summary_write(const struct summary *summary, const char *path, struct error *err);

/* Fails, and says why, unless nothing was compiled or searched and kdb would have seen it. */
bool summary_is_warm(const struct summary *summary, struct error *err);
