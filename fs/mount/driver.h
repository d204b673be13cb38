/* One mount's life: open the stores, mount, serve, unmount, and save what is left. */
#pragma once

#include "mount/options.h"

/* Without -f, returns in a forked child only; see daemon_fork. Call it once, with no threads. */
bool driver_run(const struct options *options, struct error *err);
