/* What `kdb pack` and `kdb merge` share: the kernels to copy, and where they may go. */
#pragma once

#include "catalog/live.h"
#include "kdb/cli/command.h"
#include "store/sqlite/newfile.h"

#define SALVAGE_OPTION                                                                             \
    {                                                                                              \
        "salvage", NULL, "rescue what is sound in a damaged store", 0                              \
    }

/* Zeroed may be closed. */
struct haul {
    struct catalog *catalog;
    struct live_rows *archs; /* those that have a kernel, by name */
    size_t count;
    bool salvage;
    size_t faulty; /* stores */
};

/* Opens the call's SOURCE, by its --arch and --salvage. Having no kernel is a failure. */
bool haul_open(struct haul *haul, const struct call *call, struct error *err);
void haul_close(struct haul *haul);

const char *haul_arch(const struct live_rows *rows);

/* Appends the archs' names, with commas. */
void haul_list_archs(const struct haul *haul, struct buffer *names);

/*
 * Checks that `typed` may be replaced, and returns it with a final link followed, for the caller
 * to free. `rights` become those of the file that is there.
 */
char *haul_output(const struct haul *haul, const char *typed, struct newfile_rights *rights,
                  struct error *err);

/* Adds the remedy for damage, where it applies. Returns EXIT_FAILURE. */
int haul_fail(const struct haul *haul, struct error *err);

/* Says on standard output what was written, and in the log what was not. */
bool haul_print(const char *path, size_t kernels, struct error *err);
void haul_note_losses(const struct haul *haul, size_t damaged);

/* An option's value from 1 to `max`; 0 if it was not given. */
bool haul_number(const struct call *call, const char *name, unsigned max, unsigned *number,
                 struct error *err);
