#include "catalog/live.h"

#include "base/digest.h"
#include "catalog/content.h"
#include "catalog/internal.h"

bool live_archs(struct catalog *catalog, struct vector *archs, struct error *err)
{
    GUARD(&catalog->lock);
    for (size_t i = 0; i < catalog->archs.count; i++)
        if (!vector_add(archs, catalog->archs.items[i], err))
            return false;
    return true;
}

static int by_place(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->layer != b->layer ? strcmp(a->layer->path, b->layer->path)
                                : (a->id > b->id) - (a->id < b->id);
}

static bool add_rows(struct live_rows *list, const struct args *args, struct error *err)
{
    for (const struct entry *entry = serial_list_after(&args->entries, 0); entry;
         entry = serial_list_after(&args->entries, entry->serial)) {
        struct row *row = entry_live_row(entry);
        if (row && !vector_add(&list->rows, row, err))
            return false;
        row_ref(row);
    }
    return true;
}

bool live_rows_list(struct catalog *catalog, const struct arch *arch, struct live_rows *list,
                    struct error *err)
{
    *list = (struct live_rows){.catalog = catalog};
    GUARD(&catalog->lock);
    for (const struct args *args = serial_list_after(&arch->args, 0); args;
         args = serial_list_after(&arch->args, args->serial)) {
        if (!add_rows(list, args, err))
            return false;
    }
    vector_sort(&list->rows, by_place);
    return true;
}

void live_rows_free(struct live_rows *list)
{
    if (!list->catalog)
        return;
    GUARD(&list->catalog->lock);
    for (size_t i = 0; i < list->rows.count; i++)
        row_unref(list->catalog, list->rows.items[i]);
    vector_free(&list->rows);
}

bool live_name(struct catalog *catalog, const struct row *row, struct buffer *name,
               struct error *err)
{
    GUARD(&catalog->lock);
    struct store_key key;
    return row_key(catalog, row, &key, name, err);
}

bool live_fingerprint(struct catalog *catalog, struct row *row, uint64_t *fingerprint,
                      struct error *err)
{
    uint64_t key = DIGEST_OF_VALUE(row->entry->args->md5, digest_of(span_of(row->entry->name), 0));
    if (row_is_changeable(row)) {
        if (!row_measure(catalog, row, err))
            return false;
        *fingerprint = DIGEST_OF_VALUE(row->info.md5, key);
        return true;
    }
    /* Measuring would read the whole of a large store, and this one changes only as a whole. */
    const struct stamp *stamp = &row->layer->stamp;
    const int64_t place[] = {(int64_t)stamp->inode, stamp->size, stamp_mtime(stamp), stamp->ctime,
                             row->id};
    *fingerprint = DIGEST_OF_VALUE(place, key);
    return true;
}

struct store *live_store(const struct row *row)
{
    return row->layer->store;
}
