/* Which MIOpen the command will load, and what follows from that. */
#pragma once

#include "kdb/run/config.h"

bool identity_check_tag(const char *tag, struct error *err);

/* `library` is --miopen, or NULL. One that was found and cannot be read is `model.unread`.
 * May be called again. */
bool identity_find(struct run_config *config, char *const *command, const char *library,
                   struct error *err);

/* Whether an outer `kdb run`, if there is one, serves the same library. */
bool identity_is_outers(const struct run_config *config);

/* Warns of what keeps this MIOpen from being served. `as_files` is without a mount. */
void identity_warn(const struct run_config *config, bool as_files);

#define FORCED_SEARCH                                                                              \
    "MIOpen searches again in every process, whatever records it has; unset it once the tuning "   \
    "is "                                                                                          \
    "done"

/* Whether each kernel that this MIOpen compiles becomes a row in the userdb. */
bool identity_keeps_kernels(const struct run_config *config);

/* Whether the GPU's CU count is known. */
bool identity_has_count(const struct run_config *config);

/* A file of this installation: beside kdb, else in `places` from there. NULL if there is none. */
char *identity_own_file(const char *name, const char *places);
