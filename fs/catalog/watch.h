/* Follows what other programs do to the stores. The caller holds no lock. */
#pragma once

#include "base/error.h"

struct catalog;

/* Takes in what changed. `urgent` also polls network filesystems. */
void catalog_refresh(struct catalog *catalog, bool urgent);

/* Moves the user databases' WALs into their files now. False if another program is in the way. */
bool catalog_checkpoint(struct catalog *catalog);

/* Starts and stops a thread that refreshes four times a second, and checkpoints when writes pause.
 */
bool catalog_start_watching(struct catalog *catalog, struct error *err);
void catalog_stop_watching(struct catalog *catalog);

/* Reads the keys of a dormant catalog, and only then starts that thread. Trouble is a warning. */
void catalog_wake(struct catalog *catalog);
