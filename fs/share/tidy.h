/*
 * Keeps an identity's directory at a few dozen packs, with no lock and no cron job: now and then a
 * publisher folds its pack with those just before it. Any step may hang. For one thread.
 */
#pragma once

#include "source/mirror.h"

/*
 * `own` names the pack that the caller has just published. The local side of `mirror` may be NULL.
 * `progress` grows with each fold.
 */
bool share_tidy(struct mirror mirror, const char *own, _Atomic size_t *progress, struct error *err);
