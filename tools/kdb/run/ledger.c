#include "kdb/run/ledger.h"

#include "base/path.h"
#include "base/text.h"
#include "kdb/run/userdb.h"

static const char *const copy_files[] = {"copied-from-user", "copied-from-shared"};

void ledger_close(struct ledger *ledger)
{
    for (size_t i = 0; i < ORIGINS; i++)
        digest_set_free(&ledger->copies[i]);
    cleanup_close(&ledger->lock);
}

static char *ledger_in(const char *tuning, enum origin_of_copy origin)
{
    return text_format("%s/.kdbfs-%s", tuning, copy_files[origin]);
}

/* A directory that is not ours may meet many userdbs, so its list lies in it. */
static char *ledger_path(const struct run_config *config, enum origin_of_copy origin)
{
    return config->tuning_is_ours ? path_join(config->state, copy_files[origin])
                                  : ledger_in(config->tuning, origin);
}

bool ledger_open(struct ledger *ledger, struct error *err)
{
    const char *state = ledger->config->state;
    AUTO_FREE char *lock = allocated(path_join(state, "tuning.lock"), err);
    if (!lock || !userdb_lock(ledger->config, lock, &ledger->lock, err))
        return false;
    for (enum origin_of_copy i = 0; i < ORIGINS; i++) {
        AUTO_FREE char *path = allocated(ledger_path(ledger->config, i), err);
        if (!path)
            return false;
        digest_set_load(&ledger->copies[i], path);
    }
    return true;
}

void ledger_save(const struct ledger *ledger, enum origin_of_copy origin, struct digest_set *copies)
{
    AUTO_FREE char *path = ledger_path(ledger->config, origin);
    if (path)
        digest_set_save(copies, path);
}

void ledger_add(struct ledger *ledger, enum origin_of_copy origin, struct digest_set *added)
{
    if (!digest_set_is_empty(added)) {
        digest_set_merge(added, &ledger->copies[origin]);
        ledger_save(ledger, origin, added);
    }
    digest_set_free(added);
}

void ledger_read_shared(const char *tuning, struct digest_set *copies)
{
    AUTO_FREE char *path = ledger_in(tuning, FROM_SHARED);
    if (path)
        digest_set_load(copies, path);
}
