/*
 * `.miopen/cache/<arch>/<md5>/<kernel_name>`: the same rows, laid out as MIOpen's file cache.
 * Files directly below an arch are its plain files, which is where a save starts.
 *
 * Programs load what they find here, so unfinished bytes, and code for the other XNACK mode, are
 * passed over for the row beneath.
 */
#include "tree/names.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/transaction.h"

static struct row *shown_row(const struct entry *entry)
{
    struct row *row = entry->rows;
    while (row && entry->args &&
           (row->misfit || (row->private_key && row->private_key->hint.flaw == FLAW_CUT)))
        row = row->next;
    return row;
}

/* A misfit must show at the lookup: to MIOpen, a file that it finds and cannot read is fatal. */
static bool examine(struct tree *tree, struct row *row, uint32_t *size, struct error *err)
{
    (void)size, (void)err;
    if (row->entry->args)
        row_examine(tree->catalog, row);
    return true;
}

static bool is_md5(const char *name, struct md5 *md5)
{
    return strlen(name) == MD5_DIGITS && md5_parse(span_of(name), md5);
}

static struct entry *next_file(const struct args *args, uint64_t after)
{
    struct entry *entry = serial_list_after(&args->entries, after);
    while (entry && view_kind(&cache_view, entry) != ENTRY_FILE)
        entry = serial_list_after(&args->entries, entry->serial);
    return entry;
}

static bool has_directory(const struct args *args)
{
    return args && args->has_md5 && (args->kept || next_file(args, 0));
}

/* The directory of one set of args has an entry outside the namespace, which carries them. */
static struct args *args_of(const struct node *directory)
{
    return directory->entry->args;
}

static bool is_root(const struct node *directory)
{
    return !directory->entry->parent;
}

static struct args *find_args(struct tree *tree, const struct name *name)
{
    struct md5 md5;
    if (is_root(name->directory) || args_of(name->directory) || !is_md5(name->text, &md5))
        return NULL;
    return keys_find_md5(tree->catalog, entry_arch(name->directory->entry), md5);
}

static struct entry *find(struct tree *tree, const struct name *name)
{
    const struct node *directory = name->directory;
    struct stem stem;
    struct error ignored; /* Without memory it is a miss, which is never cached. */
    if (args_of(directory))
        return stem_from_cache_name(name->text, &stem, &ignored)
                   ? entry_find_kernel(tree->catalog, stem.text, args_of(directory))
                   : NULL;
    struct entry *entry = entry_find(tree->catalog, directory->entry, name->text);
    return entry && (is_root(directory) || entry->kind == ENTRY_FILE) ? entry : NULL;
}

static bool find_directory(struct tree *tree, struct args *args, struct found *found,
                           struct error *err)
{
    struct entry *entry = entry_make_for_args(tree->catalog, args, err);
    if (!entry)
        return false;
    struct node *node = node_ref(node_at(&cache_view, entry, true));
    if (!node)
        node = node_new(&cache_view, entry, true, err);
    entry_unref(tree->catalog, entry);
    found->validity = VALID_UNTIL_INVALIDATED;
    return found_node(tree, node, found);
}

static bool lookup(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err)
{
    GUARD(tree->lock);
    struct args *args = find_args(tree, name);
    if (has_directory(args))
        return find_directory(tree, args, found, err);
    struct entry *entry = find(tree, name);
    if (entry)
        return name_kind(tree, name, entry) == ENTRY_ABSENT ||
               paths_find(tree, &cache_view, entry, found, err);
    return is_root(name->directory) || args_of(name->directory) ||
           !version_is_shown(tree, name->text) || version_find(tree, name->directory, found, err);
}

/* A program tells the GPU's CU count by creating a name that starts with ".cu<N>.". */
static void take_cu_hint(struct tree *tree, const struct name *name)
{
    struct span rest = span_of(name->text);
    uint64_t cu;
    lock_take(tree->lock);
    struct arch *arch = args_of(name->directory) ? NULL : entry_arch(name->directory->entry);
    lock_release(tree->lock);
    if (!arch || !span_starts(rest, CU_HINT_PREFIX))
        return;
    rest = span_skip(rest, strlen(CU_HINT_PREFIX));
    if (text_number(span_split(&rest, '.'), 10, CU_MAX, &cu) && rest.data && cu > 0)
        edit_report_cu(tree->catalog, arch, (unsigned)cu);
}

static struct entry *place(struct tree *tree, const struct name *name, struct error *err)
{
    const struct node *directory = name->directory;
    struct stem stem;
    if (args_of(directory))
        return stem_from_cache_name(name->text, &stem, err)
                   ? entry_make_kernel(tree->catalog, stem.text, args_of(directory), err)
                   : NULL;
    if (!is_md5(name->text, &(struct md5){0}))
        return entry_make(tree->catalog, directory->entry, name->text, err);
    refuse(err, EINVAL);
    return NULL;
}

static bool make_directory(struct tree *tree, const struct name *name, mode_t mode,
                           struct found *found, struct error *err)
{
    if (is_root(name->directory))
        return names_mkdir(tree, name, mode, found, err);
    GUARD(tree->lock);
    struct md5 md5;
    if (args_of(name->directory))
        return refuse(err, EINVAL);
    if (!is_md5(name->text, &md5))
        return version_make(tree, name->text, err);
    struct args *args = keys_learn_md5(tree->catalog, entry_arch(name->directory->entry), md5, err);
    if (!args)
        return false;
    /* A draft may have been waiting for this md5, so the directory can hold a file already. */
    args_keep(tree->catalog, args, true);
    return find_directory(tree, args, found, err);
}

static bool remove_directory(struct tree *tree, const struct name *name, struct error *err)
{
    if (is_root(name->directory))
        return names_rmdir(tree, name, err);
    GUARD(tree->lock);
    struct args *args = find_args(tree, name);
    if (!has_directory(args))
        return refuse(err, ENOENT);
    if (next_file(args, 0))
        return refuse(err, ENOTEMPTY);
    const struct entry *entry = entry_find_for_args(tree->catalog, args);
    if (entry)
        nodes_retire(&cache_view, entry, NODE_UNLINKED);
    args_keep(tree->catalog, args, false);
    return true;
}

static struct stem stem_of_entry(const struct entry *entry)
{
    struct span text;
    struct span digest;
    struct stem stem = {0};
    if (naming_split(entry->name, &text, &digest))
        memcpy(stem.text, text.data, text.size);
    return stem;
}

static void list_kernels(struct tree *tree, const struct args *args, uint64_t after,
                         struct listing *listing)
{
    for (struct entry *entry; (entry = next_file(args, after)); after = entry->serial)
        if (!paths_list_one(tree, &cache_view, entry,
                            stem_to_cache_name(stem_of_entry(entry).text).text, listing))
            return;
}

/* Args and entries get their serial numbers from one counter, so the two lists can be merged. */
static void list_arch(struct tree *tree, const struct arch *arch, uint64_t after,
                      struct listing *listing)
{
    for (bool room = true; room;) {
        struct args *args = serial_list_after(&arch->args, after);
        struct entry *entry = serial_list_after(&arch->entry->folder->children, after);
        if (entry && (!args || entry->serial < args->serial)) {
            after = entry->serial;
            room = entry->kind != ENTRY_FILE || is_md5(entry->name, &(struct md5){0}) ||
                   paths_list_one(tree, &cache_view, entry, entry->name, listing);
        } else if (args) {
            after = args->serial;
            struct found found = found_outline(&cache_view, args->serial, true);
            room = !has_directory(args) ||
                   listing_add(tree, listing, md5_format(args->md5).text, &found, after);
        } else {
            return;
        }
    }
}

static bool list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                 struct error *err)
{
    if (is_root(directory))
        return paths_list(tree, directory, after, listing, err);
    GUARD(tree->lock);
    if (args_of(directory))
        list_kernels(tree, args_of(directory), after, listing);
    else
        list_arch(tree, entry_arch(directory->entry), after, listing);
    return true;
}

/* A new mtime is what makes the kernel drop a listing that it is caching just now. */
static void touch(struct tree *tree, struct node *directory)
{
    directory->meta.mtime = clock_wall();
    invalidate_node(tree, directory);
}

static void announce(struct tree *tree, const struct view *view, struct entry *entry, bool replaced,
                     bool own)
{
    struct args *args = entry->args;
    if (!args) {
        paths_announce(tree, view, entry, replaced, own);
        return;
    }
    struct node *arch = node_at(&cache_view, args->arch->entry, true);
    if (!arch || !args->has_md5)
        return;
    /* As anywhere, a directory outlives the removal of its last file through it. */
    if (own) {
        args_keep(tree->catalog, args, true);
        return;
    }
    touch(tree, arch);
    const struct entry *place = entry_find_for_args(tree->catalog, args);
    struct node *directory = place ? node_at(&cache_view, place, true) : NULL;
    if (!directory)
        return;
    if (replaced)
        invalidate_name(tree, directory, stem_to_cache_name(stem_of_entry(entry).text).text);
    touch(tree, directory);
    if (!has_directory(args))
        invalidate_name(tree, arch, place->name);
}

const struct view cache_view = {
    .tag = 2,
    .lookup = lookup,
    .list = list,
    .shown_row = shown_row,
    .measure = examine,
    .announce = announce,
    .place = place,
    .before_create = take_cu_hint,
    .mkdir = make_directory,
    .rmdir = remove_directory,
};
