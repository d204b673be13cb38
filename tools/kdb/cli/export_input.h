/* What `kdb pack` and `kdb merge` share: the kernels to copy, and where they may go. */
#pragma once

#include "export/export.h"
#include "kdb/cli/command.h"
#include "store/sqlite/newfile.h"

// clang-format off
#define SALVAGE_OPTION {"salvage", NULL, "rescue what is intact in a damaged store", 0}
// clang-format on

/* Zeroed may be closed. */
struct export_input {
    struct exporter exporter;
    struct kernels kernels; /* in their stores' order */
    struct vector archs;    /* the names of those that have a kernel */
    size_t faulty;          /* stores */
};

/* Opens `source`, by the call's --arch and --salvage. Having no kernel is a failure. */
bool export_input_open(struct export_input *input, const char *source, const struct call *call,
                       struct error *err);
void export_input_close(struct export_input *input);

/*
 * Checks that `typed` may be replaced, and returns it with a final link followed, for the caller
 * to free. That is the path of `place`, which gets the rights of the file that is there.
 */
char *export_input_place(const struct export_input *input, const char *typed,
                         struct newfile_place *place, struct error *err);

/* Adds the remedy for damage to the error of an export, where it applies. Returns false. */
bool export_input_fail(const struct export_input *input, struct error *err);

/* Says in the log what was not written, and on standard output what was. */
void export_input_log_losses(const struct export_input *input);
bool export_print(const char *path, size_t kernels, struct error *err);

/* An option's value from 1 to `max`; 0 if it was not given. */
bool export_option_number(const struct call *call, const char *name, unsigned max, unsigned *number,
                          struct error *err);
