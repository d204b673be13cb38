#include "store/internal.h"

#include "base/owner.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/stat.h>

static bool has_sidecar(const char *path, const char *suffix)
{
    char sidecar[PATH_MAX + sizeof "-shm"];
    snprintf(sidecar, sizeof sidecar, "%s%s", path, suffix);
    return access(sidecar, F_OK) == 0;
}

static bool check_writable(const char *path, struct error *err)
{
    AUTO_FREE char *directory = allocated(path_directory(path), err);
    if (!directory)
        return false;
    AS_OWNER_OF(path);
    if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0 &&
        faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) == 0)
        return true;
    error_set_errno(err, NULL, "cannot write to it or to its directory");
    error_remedy(err, "change their owner or mode, or choose another place with -o userdb=DIR");
    err->cause = CAUSE_UNREADABLE;
    return false;
}

static bool check_file(struct store *store, struct error *err)
{
    struct stat status;
    if (stat(store->path, &status) != 0 || !stamp_take(store->path, &store->opened) ||
        faccessat(AT_FDCWD, store->path, R_OK, AT_EACCESS) != 0) {
        error_set_errno(err, NULL, "cannot read it");
        if (err->code == EACCES)
            error_remedy(err, "ask its owner for permission, or use a copy that you can read");
        err->cause = CAUSE_UNREADABLE;
        return false;
    }
    if (!S_ISREG(status.st_mode))
        return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                            "not a regular file" REMEDY "give a store");
    if (store->opened.size == 0)
        return fail_because(err, CAUSE_EMPTY, EINVAL,
                            "an empty file" REMEDY "copy or download it again");
    return store->access != STORE_WRITABLE || check_writable(store->path, err);
}

static bool recognise(struct connection *connection, struct error *err)
{
    struct store *store = connection->store;
    if (!recognise_header(connection, err) || !connection_start(connection, err))
        return false;
    if (!store->format)
        store->format = recognise_format(connection, err);
    return store->format && store->format->open(connection, err);
}

/* Rows may outlast the first page, and carve.c knows MIOpen's by their shape. */
static bool assume_miopen(struct store *store, const struct error *err)
{
    store->shapeless = store->salvage && store->format != &pack_format && !store->opened.wal_size &&
                       (err->cause == CAUSE_NOT_SQLITE || err->cause == CAUSE_DAMAGED);
    if (store->shapeless)
        store->format = &miopen_format;
    return store->shapeless;
}

static bool connect_first(struct store *store, struct error *err)
{
    pool_enter(store);
    store->own = connection_new(store, err);
    if (!store->own || !(recognise(store->own, err) || assume_miopen(store, err)))
        return false;
    if (!store_is_shared(store)) {
        pool_add(STEAL(store->own));
        return true;
    }
    if (!follow_start(store, err))
        return false;
    /* Its callers hold locks of their own, so they wait in their own way. */
    sqlite3_busy_timeout(store->own->db, 0);
    return true;
}

static struct store *open_as(const char *path, enum store_access access, bool salvage,
                             struct error *err)
{
    AUTO(cleanup_store) struct store *store = allocated(calloc(1, sizeof *store), err);
    if (!store)
        return NULL;
    store->access = access;
    store->salvage = salvage;
    store->dictionary_lock = (struct lock)LOCK_INITIALIZER(RANK_DICTIONARY);
    store->path = allocated(strdup(path), err);
    return store->path && check_file(store, err) && connect_first(store, err) ? STEAL(store) : NULL;
}

struct store *store_open(const char *path, enum store_access access, struct error *err)
{
    struct store *store = NULL;
    /* Sharing would make the -wal and -shm files if no program had them open, and leave them. */
    if (access == STORE_WRITABLE ||
        (access == STORE_SHARED && has_sidecar(path, "-wal") && has_sidecar(path, "-shm")))
        store = open_as(path, access, false, err);
    if (!store && access != STORE_WRITABLE)
        store = open_as(path, STORE_FROZEN, false, err);
    if (store)
        return store;
    if (err->cause == CAUSE_DAMAGED)
        error_remedy(err, "restore it from a copy");
    error_at(err, path);
    return NULL;
}

struct store *store_salvage(const char *path, struct error *err)
{
    struct store *store = open_as(path, STORE_FROZEN, true, err);
    if (!store)
        error_at(err, path);
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    pool_drain(store);
    if (store->format && store->format->close)
        store->format->close(store);
    free(store->path);
    free(store);
}

void store_retire(struct store *store)
{
    if (store_is_shared(store))
        pool_drain(store);
}

const char *store_path(const struct store *store)
{
    return store->path;
}

enum store_format store_format(const struct store *store)
{
    return store->format->id;
}

bool store_has_one_arch(const struct store *store)
{
    return store->format->traits.one_arch;
}

const struct store_traits *store_traits(const struct store *store)
{
    return &store->format->traits;
}

const struct stamp *store_stamp(const struct store *store)
{
    return &store->opened;
}

bool store_is_shared(const struct store *store)
{
    return store->access != STORE_FROZEN;
}

/* A snapshot reads without locks, so what looks like damage may be a write in progress. */
static bool explain(const struct store *store, struct error *err)
{
    if (!store_is_shared(store) && (err->code == EIO || err->code == ESTALE)) {
        if (!snapshot_is_current(store))
            error_set(err, ESTALE, NULL, "it changed while it was being read" REMEDY "try again");
        else if (err->code == ESTALE)
            error_set(err, EIO, NULL, "damaged database (its index and its table disagree)");
    }
    /* A connection made during an `rm -rf` can get an empty log where its index has frames. */
    if (store_is_shared(store) && err->code == EIO && err->cause == CAUSE_UNREADABLE)
        err->code = ESTALE;
    if (error_has_reason(err))
        error_at(err, store->path);
    return false;
}

/* Lent to the visitor's own reads, so that they see the same snapshot as the scan. */
static _Thread_local struct connection *scanning;

bool store_scan(struct store *store, store_visitor *visit, void *context, struct error *err)
{
    AUTO(pool_return) struct connection *connection = pool_take(store, err);
    struct connection *outer = scanning;
    scanning = connection;
    bool scanned = connection && store->format->scan(connection, visit, context, err);
    scanning = outer;
    return scanned || explain(store, err);
}

size_t store_estimate(struct store *store)
{
    struct error ignored;
    AUTO(pool_return) struct connection *connection = pool_take(store, &ignored);
    int64_t last_id;
    /* Ids can be anything, so believe only what the file has room for. */
    return connection && sql_number(connection, store->format->last_id_sql, &last_id, &ignored) &&
                   last_id > 0 && last_id < store->opened.size / 256
               ? (size_t)last_id
               : 0;
}

static bool was_written_in_place(const struct store *store)
{
    struct stamp now;
    return !store_is_shared(store) && stamp_take(store->path, &now) &&
           stamp_same_file(&now, &store->opened) && !stamp_equal(&now, &store->opened);
}

static bool read_row(struct store *store, const struct store_key *key, bool with_bytes,
                     struct blob *blob, struct error *err)
{
    bool lent = scanning && scanning->store == store;
    AUTO(pool_return) struct connection *taken = lent ? NULL : pool_take(store, err);
    struct connection *connection = lent ? scanning : taken;
    if (!connection || !store->format->read(connection, key, with_bytes, blob, err))
        return explain(store, err);
    /* With no md5 to tell, bytes that were read during someone's write would pass for whole. */
    if (!blob->info.hashed && was_written_in_place(store))
        return refuse(err, ESTALE);
    /* Nobody reads an empty file, so this damage has to be caught without decoding. */
    const struct object_info *info = &blob->info;
    if (info->size == 0 && info->hashed && !md5_equal(info->md5, md5_of(span_of(""))))
        return fail(err, EIO, "its blob is empty") || explain(store, err);
    return true;
}

bool store_measure(struct store *store, const struct store_key *key, struct object_info *info,
                   struct error *err)
{
    struct blob blob = {0};
    bool found = read_row(store, key, false, &blob, err);
    *info = blob.info;
    return found;
}

bool store_fetch(struct store *store, const struct store_key *key, struct blob *blob,
                 struct error *err)
{
    *blob = (struct blob){0};
    return read_row(store, key, true, blob, err);
}

bool store_decode(struct store *store, const struct blob *blob, struct buffer *object,
                  struct error *err)
{
    if (store->format->decode
            ? !store->format->decode(store, blob, object, err)
            : !codec_decode(blob->codec, buffer_span(&blob->bytes), blob->info.size, object, err))
        return explain(store, err);
    if (blob->info.hashed && !md5_equal(md5_of(buffer_span(object)), blob->info.md5))
        return fail(err, EIO, "its bytes do not match their md5") || explain(store, err);
    return true;
}
