/*
 * Copies kernels out of a catalog: reads and checks them on all cores, and hands them in order to
 * a format (miopen.h, pack.h or plain.h). The caller holds no lock.
 */
#pragma once

#include "base/progress.h"
#include "catalog/query.h"

/* What becomes of a kernel that cannot be read. Those that are left out are logged. */
enum export_policy {
    EXPORT_ALL,      /* the export fails */
    EXPORT_SALVAGE,  /* if it is damaged, the first intact row beneath it stands in, or none */
    EXPORT_INTACT,   /* if it is damaged or gone, it is left out */
    EXPORT_READABLE, /* it is left out, unless memory ran out */
};

/* The counts add up over several exports. */
struct exporter {
    struct catalog *catalog;
    enum export_policy policy;
    bool quiet;               /* logs nothing */
    struct progress progress; /* shown if the caller begins it */
    size_t written;           /* kernels that were handed to the format */
    size_t left_out;
};

/* For formats. */

struct export_item {
    struct kernel *kernel;
    unsigned worker;             /* as in base/parallel.h */
    struct loaded_kernel loaded; /* with an md5 even where its store keeps none */
    bool found;
    struct buffer losses; /* for each row that was left out, a message and a NUL */
};

struct export_format {
    size_t item_size; /* of a struct that starts with a `struct export_item` */

    /* Both optional. The first runs on any thread, and leaves in `item->loaded` only what `write`
     * needs. */
    bool (*encode)(void *context, struct export_item *item, struct error *err);
    bool (*write)(void *context, const struct export_item *item, const struct store_key *key,
                  struct error *err);
    bool for_miopen; /* as by kernel_load_fitting; a key with only misfits is left out */
};

/* `kernels` holds `struct kernel`. */
bool export_each(struct exporter *exporter, const struct vector *kernels,
                 const struct export_format *format, void *context, struct error *err);

/* Logs why a row is left out, and counts it. */
void export_leave_out(struct exporter *exporter, const char *message, const char *outcome);
