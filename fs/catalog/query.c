#include "catalog/query.h"

#include "base/digest.h"
#include "catalog/content.h"
#include "catalog/internal.h"
#include "catalog/private_key.h"

/* Goes up when the rules for serving change, so that files made by older ones are made again. */
#define FINGERPRINT_VERSION 1

/* A kernel is its row, so a list costs one pointer for each. */
struct kernel {
    struct row row;
};

void kernels_free(struct kernels *kernels)
{
    for (size_t i = 0; i < kernels->list.count; i++) {
        GUARD(&kernels->catalog->lock);
        row_unref(kernels->catalog, kernels->list.items[i]);
    }
    vector_free(&kernels->list);
}

/* Under the lock. */
static bool add_row(struct catalog *catalog, struct row *row, struct kernels *kernels,
                    struct error *err)
{
    kernels->catalog = catalog;
    return vector_add(&kernels->list, row, err) && row_ref(row);
}

static struct row *row_in_scope(const struct entry *entry, enum query_scope scope)
{
    struct row *row = entry->rows;
    while (row && row->private_key && scope != QUERY_FILES &&
           !(scope == QUERY_LOADABLE && row_state(row) == ROW_FOREIGN))
        row = row->next;
    return row;
}

/* Does not recurse, because a store decides how deep its directories go. */
bool query_kernels(struct catalog *catalog, enum query_scope scope, const char *arch,
                   struct kernels *kernels, struct error *err)
{
    kernels->catalog = catalog;
    GUARD(&catalog->lock);
    AUTO(vector_free) struct vector pending = {0};
    struct entry *top = arch ? entry_find(catalog, catalog->root, arch) : catalog->root;
    if (top && !vector_add(&pending, top, err))
        return false;
    while (pending.count) {
        const struct entry *directory = pending.items[--pending.count];
        struct serial_list_walk walk = serial_list_walk_after(&directory->folder->children, 0);
        for (struct entry *entry; (entry = serial_list_next(&walk));) {
            struct row *row = entry->kind == ENTRY_FILE ? row_in_scope(entry, scope) : NULL;
            if ((row && !add_row(catalog, row, kernels, err)) ||
                (entry->kind == ENTRY_DIRECTORY && !vector_add(&pending, entry, err)))
                return false;
        }
    }
    return true;
}

static int by_store(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->layer != b->layer ? strcmp(a->layer->path, b->layer->path)
                                : (a->id > b->id) - (a->id < b->id);
}

void kernels_sort_by_store(struct kernels *kernels)
{
    vector_sort(&kernels->list, by_store);
}

struct kernel *query_path(struct catalog *catalog, const char *path, struct kernels *kernels,
                          struct error *err)
{
    AUTO_FREE char *parts = allocated(strdup(path), err);
    if (!parts)
        return NULL;
    GUARD(&catalog->lock);
    const struct entry *entry = catalog->root;
    for (char *rest = parts; entry && rest;)
        entry = entry_find(catalog, entry, strsep(&rest, "/"));
    bool found = (entry && entry->kind == ENTRY_FILE && entry->rows) || refuse(err, ENOENT);
    return found && add_row(catalog, entry->rows, kernels, err) ? (struct kernel *)entry->rows
                                                                : NULL;
}

bool query_beneath(struct catalog *catalog, const struct kernel *kernel, struct kernels *kernels,
                   struct error *err)
{
    GUARD(&catalog->lock);
    for (struct row *row = kernel->row.next; row; row = row->next)
        if (!add_row(catalog, row, kernels, err))
            return false;
    return true;
}

struct kernel *query_original(struct catalog *catalog, const struct kernel *kernel,
                              struct kernels *kernels, struct error *err)
{
    GUARD(&catalog->lock);
    struct row *row = entry_original_row(kernel->row.entry);
    return (row || refuse(err, ENOENT)) && add_row(catalog, row, kernels, err)
               ? (struct kernel *)row
               : NULL;
}

bool query_archs(struct catalog *catalog, struct vector *names, struct error *err)
{
    GUARD(&catalog->lock);
    for (size_t i = 0; i < catalog->archs.count; i++)
        if (!vector_add(names, ((struct arch *)catalog->archs.items[i])->name, err))
            return false;
    vector_sort(names, vector_text_order);
    return true;
}

unsigned query_store_cu(struct catalog *catalog, const char *arch)
{
    GUARD(&catalog->lock);
    const struct entry *entry = entry_find(catalog, catalog->root, arch);
    return entry ? entry_arch(entry)->store_cu : 0;
}

struct store_totals query_totals(struct catalog *catalog, struct buffer *faulty)
{
    struct store_totals totals = {0};
    GUARD(&catalog->refresh_lock);
    lock_take(&catalog->write_lock);
    lock_take(&catalog->lock);
    const struct layer *layer;
    for (size_t i = 0; (layer = catalog_layer(catalog, i)); i++) {
        if (!layer->blank && (layer->problem || layer->skipped || layer->needs_scan) &&
            totals.faulty++ == 0)
            buffer_add_text(faulty, layer->path);
        const struct row *row;
        LIST_FOREACH (row, &layer->rows, in_layer) {
            totals.drafts += row_state(row) == ROW_DRAFT;
            totals.plain += row_state(row) == ROW_PLAIN;
            if (row_state(row) == ROW_FOREIGN)
                ++*(store_traits(layer->store)->directory ? &totals.rocfft : &totals.libraries);
        }
    }
    lock_release(&catalog->lock);
    lock_release(&catalog->write_lock);
    return totals;
}

bool query_has_store(struct catalog *catalog, const struct stat *file)
{
    const struct stamp stamp = stamp_of(file);
    GUARD(&catalog->lock);
    const struct layer *layer;
    for (size_t i = 0; (layer = catalog_layer(catalog, i)); i++)
        if (stamp_same_file(&layer->stamp, &stamp))
            return true;
    return false;
}

struct kernel_origin kernel_origin(const struct kernel *kernel)
{
    const struct row *row = &kernel->row;
    return (struct kernel_origin){row_store_path(row), row->layer->store, row->id,
                                  row->layer->chosen, row_is_changeable(row)};
}

const char *kernel_arch(const struct kernel *kernel)
{
    return entry_arch(kernel->row.entry)->name;
}

enum row_state kernel_state(const struct kernel *kernel)
{
    return row_state(&kernel->row);
}

int64_t kernel_mtime(struct catalog *catalog, const struct kernel *kernel)
{
    GUARD(&catalog->lock);
    return kernel->row.entry->meta.mtime;
}

bool kernel_is_cut(const struct kernel *kernel)
{
    return kernel->row.private_key && kernel->row.private_key->hint.flaw == FLAW_CUT;
}

bool kernel_outranks(struct catalog *catalog, const struct kernel *a, const struct kernel *b)
{
    GUARD(&catalog->lock);
    return row_outranks(&a->row, &b->row);
}

void kernel_path(const struct kernel *kernel, struct buffer *path)
{
    entry_path(kernel->row.entry, path);
}

bool kernel_key(struct catalog *catalog, const struct kernel *kernel, struct store_key *key,
                struct buffer *scratch, struct error *err)
{
    const struct row *row = &kernel->row;
    const struct private_key *stored = row->private_key;
    *key = (struct store_key){.id = row->id, .arch = span_of(kernel_arch(kernel))};
    if (stored && row_state(row) == ROW_FOREIGN) {
        key->name = stored->name;
        key->args = stored->args;
        return true;
    }
    if (scratch->size)
        buffer_resize(scratch, 0);
    GUARD(&catalog->lock);
    key->args = args_text(row->entry->args);
    if (!key->args.data && stored)
        key->args = args_text(stored->hint.args);
    if (entry_kernel_name(catalog, row->entry, scratch))
        key->name = buffer_span(scratch);
    else if (stored && stored->hint.name)
        key->name = stored->hint.name->text;
    return buffer_ok(scratch, err);
}

bool kernel_cache_path(struct catalog *catalog, const struct kernel *kernel, struct buffer *path,
                       struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    struct store_key key;
    if (!kernel_key(catalog, kernel, &key, &name, err))
        return false;
    buffer_printf(path, "%s/%s/%s", key.arch.data, md5_format(kernel->row.entry->args->md5).text,
                  stem_to_cache_name(stem_of(key.name).text).text);
    return buffer_ok(path, err);
}

bool kernel_fingerprint(struct catalog *catalog, struct kernel *kernel, uint64_t *fingerprint,
                        struct error *err)
{
    struct row *row = &kernel->row;
    uint64_t key = DIGEST_OF_VALUE(row->entry->args->md5,
                                   digest_of(span_of(row->entry->name), FINGERPRINT_VERSION));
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

bool kernel_measure(struct catalog *catalog, struct kernel *kernel, struct object_info *info,
                    struct error *err)
{
    if (row_measure(catalog, &kernel->row, err) && kernel->row.info.hashed) {
        *info = kernel->row.info;
        return true;
    }
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    if (!kernel_load(catalog, kernel, &loaded, err))
        return false;
    struct span object = buffer_span(&loaded.object);
    *info = (struct object_info){md5_of(object), (uint32_t)object.size, true};
    return true;
}

bool kernel_fetch(struct catalog *catalog, struct kernel *kernel, struct blob *blob,
                  struct error *err)
{
    return row_fetch(catalog, &kernel->row, blob, NULL, err);
}

void loaded_kernel_free(struct loaded_kernel *loaded)
{
    blob_free(&loaded->blob);
    buffer_free(&loaded->object);
}

bool kernel_load(struct catalog *catalog, struct kernel *kernel, struct loaded_kernel *loaded,
                 struct error *err)
{
    if (row_fetch(catalog, &kernel->row, &loaded->blob, &loaded->object, err))
        return true;
    loaded_kernel_free(loaded);
    if (!error_has_reason(err))
        error_set(err, err->code, row_store_path(&kernel->row),
                  "it changed while it was being read" REMEDY "try again");
    AUTO_BUFFER struct buffer path = {0};
    kernel_path(kernel, &path);
    error_prefix(err, "%s", path.failed ? kernel->row.entry->name : path.data);
    return false;
}

bool kernel_fits(struct catalog *catalog, struct kernel *kernel, struct span object)
{
    return row_fits(catalog, &kernel->row, object);
}

bool kernel_load_fitting(struct catalog *catalog, struct kernel *kernel,
                         struct loaded_kernel *loaded, struct error *err)
{
    AUTO_KERNELS struct kernels beneath = {0};
    if (!query_beneath(catalog, kernel, &beneath, err))
        return false;
    for (size_t i = 0; i <= beneath.list.count; i++) {
        struct kernel *next = i ? beneath.list.items[i - 1] : kernel;
        if (kernel_state(next) != ROW_LIVE)
            continue;
        if (!kernel_load(catalog, next, loaded, err))
            return false;
        if (kernel_fits(catalog, next, buffer_span(&loaded->object)))
            return true;
        loaded_kernel_free(loaded);
    }
    return refuse(err, ENOEXEC);
}

bool key_is_private(struct span args)
{
    return span_starts(args, PRIVATE_KEY_PREFIX);
}

void key_path(const struct store *store, const struct store_key *key, const char *arch,
              bool full_digest, struct buffer *path)
{
    AUTO(private_key_fields_free) struct private_key_fields fields = {0};
    struct error ignored;
    if (key_is_private(key->args) && private_key_parse(key, &fields, &ignored)) {
        buffer_printf(path, "%s/", arch[0] ? arch : buffer_span(&fields.arch).data);
        buffer_add(path, buffer_span(&fields.path));
        return;
    }
    buffer_printf(path, "%s/", arch[0] ? arch : "?");
    if (store && store_is_foreign(store_traits(store))) {
        naming_foreign(store_traits(store)->directory, key, arch, "", path);
        return;
    }
    struct stem stem = stem_of(key->name), scratch;
    size_t digits = full_digest ? MD5_DIGITS : DIGEST_DIGITS;
    buffer_printf(path, "%s/%s", naming_solver(stem.text, &scratch),
                  naming_file(stem.text, md5_of_args(arch, key->args), digits).text);
}

struct span key_path_head(const char *path)
{
    struct span stem, digest, whole = span_of(path);
    const char *slash = strrchr(path, '/');
    return slash && naming_split(slash + 1, &stem, &digest)
               ? span_head(whole, (size_t)(digest.data - path))
               : whole;
}
