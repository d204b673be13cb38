/* Changing the kernel at a path, as put, edit and rm do. For one thread. */
#pragma once

#include "catalog/edit.h"
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"

// clang-format off
#define OVERRIDE_OPTIONS \
    {"userdb", "DIR", "the user database, if not that of SOURCE or MIOpen", 0}, \
    {"cu", "N", "the CU count in the database's name, in a directory", 0}
#define FORCE_OPTION {"force", NULL, "store it even if MIOpen cannot load or launch it", 0}
// clang-format on

/* Reads --cu, which is 0 if it was not given. */
bool override_read_cu(const struct call *call, unsigned *cu, struct error *err);

/*
 * Opens the call's first operand as a SOURCE, for writing. Writes go to --userdb, else to its first
 * part if that is a user database or could hold one, else to MIOpen's own cache.
 */
bool override_open(struct files *files, const struct call *call, unsigned cu, struct error *err);

/* If `userdb` is MIOpen's own cache, adds the system's stores that lie beneath it. */
bool override_add_system(struct source_spec *spec, const char *userdb, struct error *err);

/* As files_find, but only for a kernel of MIOpen's. */
const struct tree_file *override_find(const struct files *files, const char *typed,
                                      struct error *err);

/*
 * Stores it, unless it is likely a mistake and the call has no --force. Messages call it `label`.
 * Says where it went, and prints its path.
 */
bool override_put(struct catalog *catalog, struct new_kernel *kernel, const char *label,
                  const struct call *call, struct error *err);
