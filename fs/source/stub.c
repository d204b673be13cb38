#include "source/stub.h"

#include "base/path.h"
#include "base/resolve.h"
#include "source/remote.h"
#include "store/format.h"
#include "store/key_index.h"

struct stub {
    struct key_index index;
    char *remote, *local;
};

static bool open_stub(struct store *store, struct span head, struct error *err)
{
    (void)head;
    struct stub *stub = store->state;
    stub->remote = allocated(strdup(store->context), err);
    stub->local = allocated(path_directory(store->path), err);
    if (!stub->remote || !stub->local)
        return false;
    if (!key_index_load(&stub->index, store->path))
        return refuse(err, ESTALE);
    return stub->index.count || !stub->index.note.size ||
           fail(err, EINVAL, "%.*s", (int)stub->index.note.size, stub->index.note.data);
}

static void close_stub(struct store *store)
{
    struct stub *stub = store->state;
    key_index_free(&stub->index);
    free(stub->remote);
    free(stub->local);
}

static bool scan(struct store *store, store_visitor *visit, void *context, struct error *err)
{
    const struct stub *stub = store->state;
    for (uint32_t i = 0; i < stub->index.count; i++) {
        const struct indexed_row row = key_index_row(&stub->index, i);
        if (!visit(context, &row.key, row.has_info ? &row.info : NULL, err))
            return false;
    }
    return !stub->index.note.size ||
           fail_because(err, CAUSE_DAMAGED, EIO, "%.*s", (int)stub->index.note.size,
                        stub->index.note.data);
}

static bool read_row(struct store *store, const struct store_key *key, bool with_bytes,
                     struct blob *blob, struct error *err)
{
    const struct stub *stub = store->state;
    if (!remote_fetch((struct mirror){stub->remote, stub->local}, path_base(store->path), key->id,
                      blob, err))
        return false;
    if (!with_bytes)
        blob_free(blob);
    return true;
}

static size_t estimate(struct store *store)
{
    return ((const struct stub *)store->state)->index.count;
}

static const struct format stub_format = {
    .traits = {"a shared pack", .immutable = true},
    .state_size = sizeof(struct stub),
    .probe = key_index_probe,
    .open = open_stub,
    .close = close_stub,
    .scan = scan,
    .read = read_row,
    .estimate = estimate,
};

struct store *stub_open(const char *path, const char *remote, struct error *err)
{
    static const struct format *const formats[] = {&stub_format, NULL};
    struct store *store = store_open(path, STORE_FROZEN, err);
    return store || err->cause != CAUSE_NOT_SQLITE
               ? store
               : store_open_among(formats, path, STORE_FROZEN, remote, err);
}

bool store_is_stub(const struct store *store)
{
    return store_traits(store) == &stub_format.traits;
}

static bool add_digest(void *keys, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info, (void)err;
    digest_set_add(keys, store_key_digest(key));
    return true;
}

void stub_digest_keys(struct mirror mirror, struct digest_set *keys)
{
    AUTO(vector_free_items) struct vector names = {0}, paths = {0};
    AUTO_FREE char *record = path_join(mirror.local, ".keys");
    struct error ignored; /* A pack that cannot be read has no keys. */
    uint64_t all = 0;
    mirror_list(mirror.local, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct stamp stamp;
        if (vector_adopt(&paths, path_join(mirror.local, names.items[i]), &ignored) &&
            stamp_take(paths.items[paths.count - 1], &stamp))
            all = stamp_digest(&stamp, all);
    }
    if (!record || !paths.count || digest_set_recall(keys, record, all))
        return;
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        AUTO_FREE char *real = resolve_path(paths.items[i], FOR_READING, &status, &ignored);
        AUTO(cleanup_store)
        struct store *store = real ? stub_open(real, mirror.remote, &ignored) : NULL;
        if (store)
            store_scan(store, add_digest, keys, &ignored);
    }
    digest_set_keep(keys, record, all);
}
