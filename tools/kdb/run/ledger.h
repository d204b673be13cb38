/* Which records in the job's tuning directory are copies, each by its tuning_digest. */
#pragma once

#include "base/cleanup.h"
#include "base/digest_set.h"
#include "kdb/run/config.h"

enum origin_of_copy {
    FROM_USER,
    FROM_SHARED,
    ORIGINS
};

/* While it is open, no other rank changes the directory. */
struct ledger {
    const struct run_config *config;
    int lock;
    struct digest_set copies[ORIGINS];
};

#define AUTO_LEDGER(variable, of)                                                                  \
    AUTO(ledger_close) struct ledger variable = {.config = (of), .lock = -1}

bool ledger_open(struct ledger *ledger, struct error *err);
void ledger_close(struct ledger *ledger);

/* These change the file, and not `ledger`. The second frees `added`. */
void ledger_save(const struct ledger *ledger, enum origin_of_copy origin,
                 struct digest_set *copies);
void ledger_add(struct ledger *ledger, enum origin_of_copy origin, struct digest_set *added);

/* The copies of shared records in a tuning directory that is not ours. */
void ledger_read_shared(const char *tuning, struct digest_set *copies);
