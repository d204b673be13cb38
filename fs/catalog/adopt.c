/* Moves one user database's rows into another, where they are synced before the first is deleted.
 */
#include "catalog/user.h"

#include "base/vector.h"
#include "catalog/private_key.h"
#include "store/sqlite/writer.h"

struct stored_key {
    struct store_key key;
    char strings[];
};

static bool collect(void *keys, const struct store_key *key, const struct object_info *info,
                    struct error *err)
{
    (void)info;
    struct stored_key *copy = malloc(sizeof *copy + key->name.size + key->args.size);
    if (!vector_adopt(keys, copy, err))
        return false;
    copy->key = *key;
    copy->key.name.data = memcpy(copy->strings, key->name.data, key->name.size);
    copy->key.args.data = memcpy(copy->strings + key->name.size, key->args.data, key->args.size);
    return true;
}

static int by_id(const void *a, const void *b)
{
    int64_t first = ((const struct stored_key *)a)->key.id;
    int64_t second = ((const struct stored_key *)b)->key.id;
    return (first > second) - (first < second);
}

static bool copy_row(struct store *from, struct store *to, struct store_key key, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    return store_fetch(from, &key, &blob, err) &&
           (!span_starts(key.args, PRIVATE_KEY_VERSION_PREFIX) ||
            store_delete_prefixed(to, key.name, PRIVATE_KEY_VERSION_PREFIX, NULL, err)) &&
           store_insert(to, &key, &blob, err);
}

static bool copy_rows(struct store *from, struct store *to, struct error *err)
{
    AUTO(vector_free_items) struct vector keys = {0};
    if (!store_scan(from, collect, &keys, err))
        return false;
    /* In their old order, which decides between a draft and a live row. */
    vector_sort(&keys, by_id);
    for (size_t i = 0; i < keys.count; i++)
        if (!copy_row(from, to, ((struct stored_key *)keys.items[i])->key, err))
            return false;
    return true;
}

bool adopt_rows(struct layer *from, struct layer *to, struct error *err)
{
    bool moved = store_begin(from->store, false, err) && store_begin(to->store, true, err) &&
                 copy_rows(from->store, to->store, err) && store_commit(to->store, err);
    to->needs_scan |= moved;
    moved = moved && store_destroy(from->store, err);
    store_rollback(to->store);
    store_rollback(from->store);
    return moved;
}
