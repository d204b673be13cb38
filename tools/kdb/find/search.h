/* Selects the kernels of a SOURCE that meet some conditions. */
#pragma once

#include "base/nearest.h"
#include "kdb/cli/files.h"
#include "kdb/find/log.h"

/* Set some of the first three, and zero the rest. */
struct search {
    const char *symbol, *args, *log_path;

    struct files files;
    struct logged_keys log;
    struct vector found;    /* `struct tree_file`, in order of path */
    struct nearest nearest; /* to `symbol`, if nothing is found */
    char *nearest_name;     /* owns its name */
};

bool search_run(struct search *search, const char *source, struct error *err);
void search_free(struct search *search);
