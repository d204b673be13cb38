/* Finds what in a user database would make MIOpen throw, and moves it out of MIOpen's way. */
#include "kdb/run/run.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/aside.h"
#include "catalog/live.h"
#include "catalog/private_key.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define ATTEMPTS 20
#define ATTEMPT_PAUSE (10 * MILLISECOND)

struct check {
    struct store *store;
    struct digest_set known,
        sound;             /* digests of the stored bytes of rows that decode: before, and now */
    struct digest_set bad; /* ids */
    size_t bad_count;
};

static void check_free(struct check *check)
{
    store_close(check->store);
    digest_set_free(&check->known);
    digest_set_free(&check->sound);
    digest_set_free(&check->bad);
}

/* Hashing a blob costs a few hundredths of decoding it, so only new ones are decoded. */
static bool is_sound(struct check *check, const struct store_key *key, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (!store_fetch(check->store, key, &blob, err))
        return false;
    if (blob.rejection)
        return refuse(err, EIO);
    uint64_t seed = DIGEST_OF_VALUE(blob.info.md5, (uint64_t)blob.codec << 32 | blob.info.size);
    uint64_t digest = digest_of(buffer_span(&blob.bytes), seed);
    AUTO_BUFFER struct buffer object = {0};
    if (!digest_set_has(&check->known, digest) && !store_decode(check->store, &blob, &object, err))
        return false;
    digest_set_add(&check->sound, digest);
    return true;
}

static bool check_row(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    struct check *check = context;
    if (span_starts(key->args, PRIVATE_KEY_PREFIX) || is_sound(check, key, err) ||
        err->code == ESTALE)
        return true;
    if (err->code != EIO || err->cause == CAUSE_UNREADABLE)
        return false;
    digest_set_add(&check->bad, (uint64_t)key->id);
    check->bad_count++;
    return true;
}

static bool check_rows(const struct plan *plan, const char *path, struct check *check,
                       struct error *err)
{
    AUTO_FREE char *record = allocated(
        text_format("%s/checked-%016" PRIx64, plan->state, digest_of(span_of(path), 0)), err);
    check->store = record ? userdb_read(path, err) : NULL;
    if (!check->store)
        return false;
    digest_set_load(&check->known, record);
    bool whole = store_scan(check->store, check_row, check, err);
    store_close(STEAL(check->store));
    if (whole && !digest_set_equal(&check->known, &check->sound))
        digest_set_save(&check->sound, record);
    return whole;
}

static bool move_arch(struct catalog *catalog, struct arch *arch, const char *path,
                      struct digest_set *ids, struct error *err)
{
    AUTO(live_rows_free) struct live_rows list = {0};
    AUTO(vector_free) struct vector bad = {0};
    if (!live_rows_list(catalog, arch, &list, err))
        return false;
    for (size_t i = 0; i < list.rows.count; i++) {
        struct row *row = list.rows.items[i];
        if (digest_set_has(ids, (uint64_t)row->id) && !vector_add(&bad, row, err))
            return false;
    }
    if (bad.count == 0)
        return true;
    if (!aside_move(catalog, arch, &bad, err))
        return false;
    log_warning("%s: set aside %zu row%s that would make MIOpen throw; a mount shows %s in %s/%s",
                path, bad.count, plural(bad.count), bad.count == 1 ? "it" : "them", arch->name,
                ASIDE_DIRECTORY);
    return true;
}

static bool move_rows(const char *path, struct digest_set *ids, struct error *err)
{
    AUTO_BUFFER struct buffer source = {0};
    plan_add_source(&source, path);
    if (!buffer_ok(&source, err))
        return false;
    struct catalog_config config = {.source = source.data, .userdb = path};
    AUTO(cleanup_catalog) struct catalog *catalog = catalog_open(&config, err);
    AUTO(vector_free) struct vector archs = {0};
    if (!catalog || !live_archs(catalog, &archs, err))
        return false;
    for (size_t i = 0; i < archs.count; i++)
        if (!move_arch(catalog, archs.items[i], path, ids, err))
            return false;
    return true;
}

static bool rename_with(const char *from, const char *to, const char *suffix)
{
    AUTO_FREE char *old = text_format("%s%s", from, suffix);
    AUTO_FREE char *new = text_format("%s%s", to, suffix);
    return old && new && (rename(old, new) == 0 || errno == ENOENT);
}

static void move_file(const char *path, const struct error *why)
{
    AUTO_FREE char *aside = text_format("%s." ASIDE_DIRECTORY, path);
    struct stat status;
    for (unsigned copy = 2; aside && lstat(aside, &status) == 0; copy++) {
        free(aside);
        aside = text_format("%s." ASIDE_DIRECTORY ".%u", path, copy);
    }
    /* The log goes first: it must never meet the new database that MIOpen will make. */
    bool moved = aside && rename_with(path, aside, "-wal") && rename_with(path, aside, "-shm") &&
                 rename_with(path, aside, "-journal") && rename_with(path, aside, "");
    if (moved)
        log_warning("%s: %s; MIOpen would throw, so it is set aside as %s", path, why->reason,
                    aside);
    else
        log_warning("%s: %s; cannot set it aside: %s", path, why->reason, strerror(errno));
}

/* A lock, a lack of rights or a newer format is no reason to take a file away. */
static bool is_ruined(const struct error *err)
{
    return err->cause != CAUSE_OTHER && err->cause != CAUSE_UNREADABLE &&
           err->cause != CAUSE_EMPTY && err->cause != CAUSE_NEWER_FORMAT;
}

static bool check_once(const struct plan *plan, const char *path, struct error *err)
{
    AUTO(check_free) struct check check = {0};
    return check_rows(plan, path, &check, err) &&
           (!check.bad_count || move_rows(path, &check.bad, err));
}

bool aside_check(const struct plan *plan, const char *path)
{
    struct error err = {0};
    /*
     * Other ranks' MIOpen takes no lock of ours, and a database without a log is read as a
     * snapshot. So a failure counts only if the file held still.
     */
    for (int attempt = 1;; attempt++) {
        struct stamp before = {0}, after = {0};
        stamp_take(path, &before);
        if (check_once(plan, path, &err))
            return true;
        if (err.cause == CAUSE_EMPTY)
            return false;
        clock_sleep(ATTEMPT_PAUSE);
        stamp_take(path, &after);
        if (err.code != ESTALE && stamp_equal(&before, &after))
            break;
        if (attempt == ATTEMPTS || (before.inode && !after.inode))
            return false;
    }
    if (is_ruined(&err))
        move_file(path, &err);
    else
        log_warning("%s", error_has_reason(&err) ? error_message(&err).text : path);
    return false;
}
