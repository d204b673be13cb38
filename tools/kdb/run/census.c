#include "kdb/run/census.h"

#include "base/digest.h"
#include "catalog/query.h"
#include "miopen/target.h"

struct row_count {
    const char *path;
    struct store *store;
    struct digest_set *earlier;
    struct census *census;
    size_t changed, replaced;
};

void census_free(struct census *census)
{
    digest_set_free(&census->rows);
    vector_free_items(&census->new_keys);
    free(census->place);
}

/* A database has one arch, which its name gives. */
static struct target target_of(const char *path)
{
    struct target target;
    return target_from_file_name(path, &target) ? target : (struct target){"", 0};
}

uint64_t census_key(const char *path, const struct store_key *key)
{
    const struct target target = target_of(path);
    return store_key_digest(
        &(struct store_key){0, key->name, key->args, .arch = span_of(target.arch)});
}

bool census_row(const char *path, struct store *store, const struct store_key *key,
                struct digest_set *known, struct row_digests *digests, struct error *err)
{
    const struct stamp *file = store_stamp(store);
    const int64_t place[] = {(int64_t)file->inode, key->id};
    digests->key = census_key(path, key);
    digests->content = digests->place = DIGEST_OF_VALUE(place, digests->key);
    if (known && file->size > (off_t)CENSUS_LARGE && digest_set_has(known, digests->place))
        return true;
    struct object_info info;
    if (!store_measure(store, key, &info, err))
        return false;
    digests->content = DIGEST_OF_VALUE(info.md5, digests->key);
    return true;
}

void census_add_row(struct digest_set *rows, const struct row_digests *digests)
{
    digest_set_add(rows, digests->key);
    digest_set_add(rows, digests->place);
    if (digests->content != digests->place)
        digest_set_add(rows, digests->content);
}

static struct span copy_to(char **room, struct span text)
{
    const struct span copy = {*room, text.size};
    *room = text.size ? mempcpy(*room, text.data, text.size) : *room;
    return copy;
}

bool census_add_new(struct census *census, const struct store_key *key, struct error *err)
{
    struct store_key *added =
        malloc(sizeof *added + key->arch.size + key->name.size + key->args.size);
    if (!vector_adopt(&census->new_keys, added, err))
        return false;
    char *room = (char *)(added + 1);
    added->id = key->id;
    added->arch = copy_to(&room, key->arch);
    added->name = copy_to(&room, key->name);
    added->args = copy_to(&room, key->args);
    return true;
}

uint64_t census_stamp(const struct vector *paths)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < paths->count; i++) {
        struct stamp stamp = {0};
        stamp_take(paths->items[i], &stamp);
        digest = stamp_digest_settled(paths->items[i], &stamp,
                                      digest_of(span_of(paths->items[i]), digest));
    }
    return digest;
}

static bool count_row(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    struct row_count *count = context;
    struct row_digests digests;
    if (key_is_private(key->args))
        return true;
    if (!census_row(count->path, count->store, key, count->earlier, &digests, err))
        return err->code == ESTALE || store_error_is_damage(err);
    census_add_row(&count->census->rows, &digests);
    if (digest_set_has(count->earlier, digests.content))
        return true;
    count->changed++;
    if (digest_set_has(count->earlier, digests.key)) {
        count->replaced++;
        return true;
    }
    const struct target target = target_of(count->path);
    return census_add_new(
        count->census, &(struct store_key){0, key->name, key->args, .arch = span_of(target.arch)},
        err);
}

static bool count_rows(void *context, struct store *store, struct error *err)
{
    struct row_count *count = context;
    count->store = store;
    count->changed = count->replaced = 0;
    return store_scan(store, count_row, count, err);
}

static int by_key(const void *left, const void *right)
{
    const struct store_key *a = left, *b = right;
    int order = span_compare(a->arch, b->arch);
    order = order ? order : span_compare(a->name, b->name);
    return order ? order : span_compare(a->args, b->args);
}

/* Two databases may have one key, and a scan may have been repeated. */
static void drop_repeats(struct vector *keys)
{
    size_t kept = 0;
    vector_sort(keys, by_key);
    for (size_t i = 0; i < keys->count; i++) {
        if (kept && by_key(keys->items[kept - 1], keys->items[i]) == 0)
            free(keys->items[i]);
        else
            keys->items[kept++] = keys->items[i];
    }
    keys->count = kept;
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
    bool complete = true, any = false;
    for (size_t i = 0; i < paths.count; i++) {
        struct row_count count = {paths.items[i], .earlier = earlier, .census = census};
        if (!userdb_read(count.path, FOR_WRITING, count_rows, &count, &err)) {
            complete = false;
            census->busy |= err.code == EBUSY;
        }
        if (count.changed) {
            free(census->place);
            census->place = any ? NULL : strdup(count.path);
            any = true;
        }
        census->replaced += count.replaced;
    }
    drop_repeats(&census->new_keys);
    if (complete && !digest_set_is_empty(&census->rows))
        digest_set_add(&census->rows, stamp);
}
