#include "kdb/run/census.h"

#include "base/clock.h"
#include "base/digest.h"
#include "catalog/query.h"

/* The coarsest timestamps in use. A second change within one tick leaves no trace in them. */
#define TIMESTAMP_TICK (2 * SECOND)

struct row_count {
    const char *path;
    struct store *store;
    struct digest_set *earlier, *rows;
    size_t added;
};

void census_free(struct census *census)
{
    digest_set_free(&census->rows);
    free(census->place);
}

bool census_row(const char *path, struct store *store, const struct store_key *key,
                uint64_t *digest, struct error *err)
{
    /* A row that is replaced gets a new id, unless it was the newest. */
    struct object_info info;
    if (!store_measure(store, key, &info, err))
        return false;
    uint64_t seed = DIGEST_OF_VALUE(info.md5, digest_of(span_of(path), (uint64_t)key->id));
    *digest = digest_of(key->args, digest_of(key->name, seed));
    return true;
}

uint64_t census_stamp(const struct vector *paths)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < paths->count; i++) {
        struct stamp stamp;
        /* The clock makes a digest that nothing will match. */
        if (!stamp_take(paths->items[i], &stamp) ||
            stamp_mtime(&stamp) > clock_wall() - TIMESTAMP_TICK)
            return (uint64_t)clock_wall();
        const int64_t parts[] = {(int64_t)stamp.inode, stamp.size, stamp.ctime, stamp.wal_size,
                                 stamp_mtime(&stamp)};
        digest = DIGEST_OF_VALUE(parts, digest_of(span_of(paths->items[i]), digest));
    }
    return digest;
}

static bool count_row(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    struct row_count *count = context;
    uint64_t digest;
    if (key_is_private(key->args))
        return true;
    if (!census_row(count->path, count->store, key, &digest, err))
        return err->code == ESTALE || store_error_is_damage(err);
    digest_set_add(count->rows, digest);
    count->added += !digest_set_has(count->earlier, digest);
    return true;
}

static bool count_rows(void *context, struct store *store, struct error *err)
{
    struct row_count *count = context;
    count->store = store;
    count->added = 0;
    return store_scan(store, count_row, count, err);
}

void census_take(const struct run_config *config, struct digest_set *earlier, struct census *census)
{
    struct error err;
    AUTO(vector_free_items) struct vector paths = {0};
    userdb_list(config, &paths, &err);
    uint64_t stamp = census_stamp(&paths);
    if (digest_set_has(earlier, stamp)) {
        digest_set_merge(&census->rows, earlier);
        return;
    }
    bool complete = true;
    for (size_t i = 0; i < paths.count; i++) {
        struct row_count count = {paths.items[i], .earlier = earlier, .rows = &census->rows};
        if (!userdb_read(count.path, FOR_WRITING, count_rows, &count, &err)) {
            complete = false;
            census->busy |= err.code == EBUSY;
        }
        if (count.added) {
            free(census->place);
            census->place = census->added ? NULL : strdup(count.path);
        }
        census->added += count.added;
    }
    if (complete && !digest_set_is_empty(&census->rows))
        digest_set_add(&census->rows, stamp);
}
