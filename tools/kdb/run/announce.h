/* A run's first line, which says what it has chosen, and the warnings that follow from that. */
#pragma once

#include "kdb/run/serve.h"

void announce(const struct run_config *config, const struct service *service);
