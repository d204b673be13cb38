#include "kdb/run/check.h"

#include "base/digest.h"
#include "base/directory.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/edit.h"
#include "catalog/query.h"

#include <fcntl.h>
#include <stdio.h>

#define SUSPECT "suspect" /* in the state directory: a job has failed since the last check */

struct database_check {
    const char *path;
    bool trusts; /* the rows that were there at the last check, as census_row does */
    struct store *store;
    struct digest_set rows_before, rows;   /* the census of those that decode */
    struct digest_set blobs_before, blobs; /* their stored bytes */
    struct digest_set bad;                 /* ids */
    bool skipped;
};

static void check_free(struct database_check *check)
{
    digest_set_free(&check->rows_before);
    digest_set_free(&check->rows);
    digest_set_free(&check->blobs_before);
    digest_set_free(&check->blobs);
    digest_set_free(&check->bad);
}

/* Hashing a blob costs a few hundredths of decoding it, so only new ones are decoded. */
static bool check_blob(struct database_check *check, const struct store_key *key, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (!store_fetch(check->store, key, &blob, err))
        return false;
    if (blob.rejection)
        return refuse(err, EIO);
    uint64_t seed = DIGEST_OF_VALUE(blob.info.md5, (uint64_t)blob.codec << 32 | blob.info.size);
    uint64_t digest = digest_of(buffer_span(&blob.bytes), seed);
    AUTO_BUFFER struct buffer object = {0};
    if (!digest_set_has(&check->blobs_before, digest) &&
        !store_decode(check->store, &blob, &object, err))
        return false;
    digest_set_add(&check->blobs, digest);
    return true;
}

static bool is_intact(struct database_check *check, const struct store_key *key, struct error *err)
{
    struct row_digests row;
    if (!census_row(check->path, check->store, key, check->trusts ? &check->rows_before : NULL,
                    &row, err) ||
        (row.content != row.place && !check_blob(check, key, err)))
        return false;
    check->skipped |= row.content == row.place;
    census_add_row(&check->rows, &row);
    return true;
}

static bool check_row(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    struct database_check *check = context;
    if (key_is_private(key->args) || is_intact(check, key, err) || err->code == ESTALE)
        return true;
    if (!store_error_is_damage(err))
        return false;
    digest_set_add(&check->bad, (uint64_t)key->id);
    return true;
}

static bool check_rows(void *context, struct store *store, struct error *err)
{
    struct database_check *check = context;
    digest_set_free(&check->rows);
    digest_set_free(&check->blobs);
    digest_set_free(&check->bad);
    check->store = store;
    return store_scan(store, check_row, check, err);
}

bool check_set_aside(const char *path, struct digest_set *ids, const char *why, struct error *err)
{
    if (digest_set_is_empty(ids))
        return true;
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    if (!source_spec_add(&source, SOURCE_PATH, path, err))
        return false;
    const struct catalog_config config = {.spec = &source, .userdb = path};
    AUTO(cleanup_catalog) struct catalog *catalog = catalog_open(&config, err);
    return catalog && (why ? catalog_set_aside_for(catalog, ids, why, err)
                           : catalog_set_aside(catalog, ids, err));
}

static bool rename_with(int directory, const char *from, const char *to, const char *suffix)
{
    AUTO_FREE char *old = text_format("%s%s", path_base(from), suffix);
    AUTO_FREE char *new = text_format("%s%s", path_base(to), suffix);
    return old && new && (renameat(directory, old, directory, new) == 0 || errno == ENOENT);
}

bool check_set_file_aside(const struct run_config *config, const char *path,
                          const struct stamp *checked, const char *effect, struct error *why)
{
    struct error err = {.code = ENOMEM};
    AUTO_CLOSE int lock = -1;
    struct stamp now;
    /* Another rank may have been first, and its MIOpen may have made a new database. */
    if (!userdb_lock(config, NULL, &lock, &err) || !stamp_take(path, &now) ||
        !stamp_same_file(checked, &now))
        return true;
    AUTO_FREE char *parent = path_directory(path);
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, &err) : -1;
    AUTO_FREE char *aside = text_format("%s." ASIDE_DIRECTORY, path);
    struct stat status;
    for (unsigned copy = 2; aside && lstat(aside, &status) == 0; copy++) {
        free(aside);
        aside = text_format("%s." ASIDE_DIRECTORY ".%u", path, copy);
    }
    AUTO_ACTING(acting);
    errno = err.code;
    bool moved = aside && directory >= 0 && act_as_owner_of(&acting, directory);
    /* The WAL goes first: it must never meet the new database that MIOpen will make. */
    static const char *const suffixes[] = {"-wal", "-shm", "-journal", ""};
    for (size_t i = 0; moved && i < COUNT_OF(suffixes); i++)
        moved = rename_with(directory, path, aside, suffixes[i]);
    if (!moved) {
        const struct error first = *why;
        return fail_errno_at(why, path, "%s; cannot set it aside", first.reason);
    }
    log_warning("%s: %s; %s, so it is set aside as %s", path, why->reason, effect, aside);
    return true;
}

/* Only what is known of a file's bytes is a reason to take it away, never a failure to read them.
 */
static bool is_ruined(enum cause cause)
{
    return cause == CAUSE_DAMAGED || cause == CAUSE_TRUNCATED || cause == CAUSE_NOT_SQLITE ||
           cause == CAUSE_NO_TABLE || cause == CAUSE_TUNING || cause == CAUSE_COMPRESSED ||
           cause == CAUSE_ARCHIVE || cause == CAUSE_LFS_POINTER || cause == CAUSE_DVC_POINTER;
}

/* Fills `check->rows`, with no reading at all if the file is as it was at its last clean check. */
static bool survey(const struct run_config *config, struct database_check *check,
                   const struct stamp *stamp, struct error *err)
{
    AUTO_FREE char *rows = userdb_record_of(config, "census", check->path, err);
    AUTO_FREE char *blobs = userdb_record_of(config, "checked", check->path, err);
    AUTO_FREE char *lock = userdb_record_of(config, "checking", check->path, err);
    uint64_t tag = stamp_digest_settled(check->path, stamp, 0);
    if (!rows || !blobs || !lock || (check->trusts && digest_set_recall(&check->rows, rows, tag)))
        return rows && blobs && lock;
    AUTO_CLOSE int turn = -1;
    if (stamp->size > (off_t)CENSUS_LARGE && !userdb_lock(config, lock, &turn, err))
        return false;
    if (check->trusts && digest_set_recall(&check->rows, rows, tag))
        return true;
    digest_set_load(&check->rows_before, rows);
    digest_set_load(&check->blobs_before, blobs);
    if (!userdb_read(check->path, FOR_WRITING, check_rows, check, err))
        return false;
    if (check->skipped)
        digest_set_merge(&check->blobs, &check->blobs_before);
    if (!digest_set_equal(&check->blobs_before, &check->blobs))
        digest_set_save(&check->blobs, blobs);
    digest_set_keep(&check->rows, rows, digest_set_is_empty(&check->bad) ? tag : 0);
    return true;
}

/* `*usable` tells whether it can be served, now or once it is unlocked. */
static bool check_database(const struct run_config *config, const char *path, bool trusts,
                           struct digest_set *census, bool *usable, struct error *err)
{
    AUTO(check_free) struct database_check check = {path, .trusts = trusts};
    struct stamp stamp = {0};
    stamp_take(path, &stamp);
    refuse(err, 0);
    bool read = survey(config, &check, &stamp, err);
    *usable = read || err->code == EBUSY;
    /* What a locked database held at its last check is the best guess at what it holds. */
    if (*usable)
        digest_set_merge(census, read ? &check.rows : &check.rows_before);
    if (*usable && !read && digest_set_is_empty(&check.rows_before))
        digest_set_add(census, CENSUS_INCOMPLETE);
    if (!*usable && is_ruined(err->cause))
        return check_set_file_aside(config, path, &stamp, "MIOpen would throw", err);
    if (!config->embedded && access(path, R_OK | W_OK) != 0 && errno != ENOENT)
        return fail_errno_at(err, path, "MIOpen could not save there");
    if (!*usable && err->cause != CAUSE_EMPTY && error_has_reason(err))
        log_warning("%s", error_message(err).text);
    return !read || check_set_aside(path, &check.bad, NULL, err);
}

bool check_userdb(const struct run_config *config, struct digest_set *census,
                  struct source_spec *source, struct error *err)
{
    AUTO(vector_free_items) struct vector paths = {0};
    if (!userdb_list(config, &paths, err))
        return false;
    AUTO_FREE char *suspect = allocated(path_join(config->state, SUSPECT), err);
    if (!suspect)
        return false;
    bool trusts = access(suspect, F_OK) != 0;
    uint64_t stamp = census_stamp(&paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        bool usable;
        if (!check_database(config, path, trusts, census, &usable, err) ||
            (usable && userdb_is_loose(config, path) &&
             !source_spec_add(source, SOURCE_PATH, path, err)))
            return false;
    }
    digest_set_add(census, stamp);
    if (!trusts)
        safe_unlink(suspect);
    return true;
}

void check_new_rows(const struct run_config *config)
{
    struct error ignored; /* The next run meets the same trouble, and deals with it. */
    AUTO(vector_free_items) struct vector paths = {0};
    userdb_list(config, &paths, &ignored);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO(check_free) struct database_check check = {paths.items[i], .trusts = true};
        struct stamp stamp;
        if (stamp_take(check.path, &stamp))
            survey(config, &check, &stamp, &ignored);
    }
}

void check_all_next_time(const struct run_config *config)
{
    AUTO_FREE char *suspect = path_join(config->state, SUSPECT);
    if (suspect)
        digest_set_save(&(struct digest_set){0}, suspect);
}
