/* Takes rows of a user database out of MIOpen's sight, and loses nothing. */
#pragma once

#include "catalog/edit.h"

/*
 * Makes each of the user's live rows in `rows`, all of `arch`, a plain file in ASIDE_DIRECTORY that
 * remembers its key, in one transaction. A draft over one of them stays. The caller holds no lock.
 */
bool aside_move(struct catalog *catalog, struct arch *arch, const struct vector *rows,
                struct error *err);
