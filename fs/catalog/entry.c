#include "catalog/internal.h"

#include "base/clock.h"

#include <linux/limits.h>
#include <stdio.h>

/* A name that no path can have. */
#define ARGS_FOLDER "/"

/* A lookup key for the table of entries. Its serial of 0 tells it from a real entry. */
struct entry_key {
    uint64_t serial;
    const struct entry *parent;
    const char *name;
};

static struct entry_key key_of(const void *item)
{
    if (*(const uint64_t *)item == 0)
        return *(const struct entry_key *)item;
    const struct entry *entry = item;
    return (struct entry_key){0, entry->parent, entry->name};
}

static unsigned long hash_entry(const void *item, unsigned long seed)
{
    struct entry_key key = key_of(item);
    return table_hash(span_of(key.name), seed ^ (uintptr_t)key.parent);
}

static bool equal_entries(const void *a, const void *b)
{
    struct entry_key first = key_of(a);
    struct entry_key second = key_of(b);
    return first.parent == second.parent && strcmp(first.name, second.name) == 0;
}

static void free_entry(void *item)
{
    struct entry *entry = item;
    if (entry->folder)
        serial_list_free(&entry->folder->children);
    free(entry->folder);
    free(entry);
}

static struct entry *allocate(struct catalog *catalog, const char *name, struct error *err)
{
    size_t size = strlen(name) + 1;
    struct entry *entry = allocated(calloc(1, sizeof *entry + size), err);
    if (!entry)
        return NULL;
    entry->serial = catalog->next_serial++;
    entry->references = 1;
    memcpy(entry->name, name, size);
    return entry;
}

struct meta entry_fresh_meta(struct catalog *catalog, enum entry_kind kind)
{
    int64_t now = catalog->loading_mtime ? catalog->loading_mtime : clock_wall();
    return (struct meta){catalog->next_serial++, now, now,
                         .mode = kind == ENTRY_DIRECTORY ? 0755 : 0644};
}

bool entries_init(struct catalog *catalog, struct error *err)
{
    catalog->next_serial = 1;
    catalog->root = allocate(catalog, "", err);
    if (!catalog->root || !entry_make_folder(catalog->root, err))
        return false;
    catalog->root->folder->kept = true;
    catalog->root->kind = ENTRY_DIRECTORY;
    catalog->root->meta = entry_fresh_meta(catalog, ENTRY_DIRECTORY);
    return table_init(&catalog->entries, hash_entry, equal_entries, err);
}

void entries_free(struct catalog *catalog)
{
    table_free(&catalog->entries, free_entry);
    if (catalog->root)
        free_entry(catalog->root);
}

bool entry_make_folder(struct entry *entry, struct error *err)
{
    if (entry->folder)
        return true;
    /* A directory at a kernel's path would hide the kernel. */
    if (entry->args && strcmp(entry->parent->name, ARGS_FOLDER) != 0)
        return refuse(err, EINVAL);
    entry->folder = allocated(calloc(1, sizeof *entry->folder), err);
    if (entry->folder && entry->parent)
        entry->folder->arch = entry->parent->folder->arch;
    return entry->folder != NULL;
}

struct entry *entry_find(struct catalog *catalog, const struct entry *parent, const char *name)
{
    return table_find(&catalog->entries, &(struct entry_key){0, parent, name});
}

static void leave_lists(const struct entry *entry)
{
    serial_list_remove(&entry->parent->folder->children, entry);
    if (entry->args)
        serial_list_remove(&entry->args->entries, entry);
}

static struct entry *add_child(struct catalog *catalog, struct entry *parent, const char *name,
                               struct args *args, struct error *err)
{
    AUTO_FREE struct entry *entry =
        entry_make_folder(parent, err) ? allocate(catalog, name, err) : NULL;
    if (!entry)
        return NULL;
    entry->parent = parent;
    entry->args = args;
    if (!serial_list_add(&parent->folder->children, entry, err) ||
        (args && !serial_list_add(&args->entries, entry, err)) ||
        !table_add(&catalog->entries, entry, err)) {
        leave_lists(entry);
        return NULL;
    }
    entry_ref(parent);
    args_ref(args);
    return STEAL(entry);
}

struct arch *keys_arch(struct catalog *catalog, const char *name, struct error *err)
{
    struct entry *entry = entry_find(catalog, catalog->root, name);
    if (entry)
        return entry->folder->arch;
    AUTO_FREE struct arch *arch = allocated(calloc(1, sizeof *arch), err);
    entry = arch ? add_child(catalog, catalog->root, name, NULL, err) : NULL;
    if (!entry || !entry_make_folder(entry, err) || !vector_add(&catalog->archs, arch, err)) {
        entry_unref(catalog, entry);
        return NULL;
    }
    snprintf(arch->name, sizeof arch->name, "%s", name);
    arch->entry = entry;
    return entry->folder->arch = STEAL(arch);
}

/* Leaves `args` NULL if the path is no kernel's. */
static bool args_of_path(struct catalog *catalog, const struct entry *parent, const char *name,
                         struct args **args, struct error *err)
{
    struct arch *arch = entry_arch(parent);
    if (parent->parent != arch->entry)
        return true;
    struct span stem;
    struct span digest;
    if (naming_is_kernel(parent->name, name, err) && naming_split(name, &stem, &digest))
        *args = keys_learn_digest(catalog, arch, digest, err);
    return *args || err->code != ENOMEM;
}

static size_t path_size(const struct entry *entry)
{
    size_t size = 0;
    for (; entry->parent; entry = entry->parent)
        size += strlen(entry->name) + 1;
    return size;
}

struct entry *entry_make(struct catalog *catalog, struct entry *parent, const char *name,
                         struct error *err)
{
    struct entry *entry = entry_find(catalog, parent, name);
    if (entry)
        return entry_ref(entry);
    if (parent == catalog->root) {
        struct arch *arch = target_is_arch(span_of(name)) || refuse(err, EINVAL)
                                ? keys_arch(catalog, name, err)
                                : NULL;
        return arch ? entry_ref(arch->entry) : NULL;
    }
    if (strlen(name) > NAME_MAX || path_size(parent) + strlen(name) >= PATH_MAX) {
        refuse(err, ENAMETOOLONG);
        return NULL;
    }
    struct args *args = NULL;
    return args_of_path(catalog, parent, name, &args, err)
               ? add_child(catalog, parent, name, args, err)
               : NULL;
}

struct entry *entry_make_path(struct catalog *catalog, struct entry *parent, struct span path,
                              struct error *err)
{
    struct entry *entry = entry_ref(parent);
    while (entry && path.data) {
        struct span part = span_split(&path, '/');
        struct file_name name = {0};
        memcpy(name.text, part.data, span_head(part, FILE_NAME_MAX).size);
        bool valid = part.size && strlen(name.text) == part.size && !span_is(part, ".") &&
                     !span_is(part, "..");
        struct entry *child =
            valid || refuse(err, EINVAL) ? entry_make(catalog, entry, name.text, err) : NULL;
        entry_unref(catalog, entry);
        entry = child;
    }
    return entry;
}

struct entry *entry_find_kernel(struct catalog *catalog, const char *stem, const struct args *args)
{
    struct stem scratch;
    struct entry *solver = entry_find(catalog, args->arch->entry, naming_solver(stem, &scratch));
    return solver ? entry_find(catalog, solver, naming_file(stem, args->md5, args->digits).text)
                  : NULL;
}

struct entry *entry_make_kernel(struct catalog *catalog, const char *stem, struct args *args,
                                struct error *err)
{
    struct stem scratch;
    struct entry *solver =
        entry_make(catalog, args->arch->entry, naming_solver(stem, &scratch), err);
    if (!solver)
        return NULL;
    struct file_name file = naming_file(stem, args->md5, args->digits);
    struct entry *entry = entry_find(catalog, solver, file.text);
    entry = entry ? entry_ref(entry) : add_child(catalog, solver, file.text, args, err);
    entry_unref(catalog, solver);
    if (!entry)
        return NULL;
    if (entry->args) {
        if (stem_is_cut(span_of(stem)))
            entry_hold_name(catalog, entry);
        return entry;
    }
    entry_unref(catalog, entry);
    return fail_null_at(err, EEXIST, file.text, "a plain file has taken this kernel's path");
}

struct entry *entry_find_for_args(struct catalog *catalog, const struct args *args)
{
    const struct entry *parent = entry_find(catalog, args->arch->entry, ARGS_FOLDER);
    return parent ? entry_find(catalog, parent, md5_format(args->md5).text) : NULL;
}

struct entry *entry_make_for_args(struct catalog *catalog, struct args *args, struct error *err)
{
    struct entry *entry = entry_find_for_args(catalog, args);
    if (entry)
        return entry_ref(entry);
    struct entry *parent = entry_make(catalog, args->arch->entry, ARGS_FOLDER, err);
    entry = parent ? add_child(catalog, parent, md5_format(args->md5).text, args, err) : NULL;
    entry_unref(catalog, parent);
    if (!entry || !entry_make_folder(entry, err)) {
        entry_unref(catalog, entry);
        return NULL;
    }
    int64_t mtime = args->arch->entry->meta.mtime;
    entry->meta = (struct meta){args->serial, mtime, mtime, .mode = 0755};
    return entry;
}

struct entry *entry_ref(struct entry *entry)
{
    entry->references++;
    return entry;
}

static const struct kernel_name *overlong_name(struct catalog *catalog, const struct entry *entry)
{
    struct span stem, digest;
    return naming_split(entry->name, &stem, &digest) && stem_is_cut(stem)
               ? keys_find_name(catalog, stem)
               : NULL;
}

void entry_hold_name(struct catalog *catalog, struct entry *entry)
{
    const struct kernel_name *name = entry->holds_name ? NULL : overlong_name(catalog, entry);
    name_ref(name);
    entry->holds_name |= name != NULL;
}

void entry_unref(struct catalog *catalog, struct entry *entry)
{
    while (entry && --entry->references == 0 && entry->kind == ENTRY_ABSENT) {
        struct entry *parent = entry->parent;
        table_remove(&catalog->entries, entry);
        leave_lists(entry);
        args_unref(catalog, entry->args);
        name_unref(catalog, entry->holds_name ? overlong_name(catalog, entry) : NULL);
        free_entry(entry);
        entry = parent;
    }
}

static enum entry_kind kind_of(const struct entry *entry)
{
    if (entry->folder && (entry->folder->occupants || entry->folder->kept))
        return ENTRY_DIRECTORY;
    return entry->rows || entry->unsaved ? ENTRY_FILE : ENTRY_ABSENT;
}

static void count_in_parent(struct entry *entry, enum entry_kind was)
{
    struct entry_folder *folder = entry->parent->folder;
    folder->occupants += (uint32_t)((entry->kind != ENTRY_ABSENT) - (was != ENTRY_ABSENT));
    folder->subfolders += (uint32_t)((entry->kind == ENTRY_DIRECTORY) - (was == ENTRY_DIRECTORY));
}

void entry_changed(struct catalog *catalog, struct entry *entry, const void *actor)
{
    if (entry->args)
        entry->args->arch->generation++;
    for (bool changed = true; changed; entry = entry->parent) {
        enum entry_kind was = entry->kind;
        entry->kind = (uint8_t)kind_of(entry);
        changed = entry->kind != was;
        if (changed) {
            entry->meta = entry_fresh_meta(catalog, entry->kind);
            count_in_parent(entry, was);
            entry->parent->meta.mtime = entry->meta.mtime;
        }
        if (catalog->observer)
            catalog->observer(catalog->observer_context, entry, actor);
    }
}

void entry_create_file(struct catalog *catalog, struct entry *entry, const void *actor)
{
    entry->unsaved = true;
    entry_changed(catalog, entry, actor);
}

void entry_create_directory(struct catalog *catalog, struct entry *entry, mode_t mode,
                            const void *actor)
{
    entry->folder->kept = true;
    entry_changed(catalog, entry, actor);
    entry->meta.mode = mode & 07777;
}

void entry_abandon_file(struct catalog *catalog, struct entry *entry)
{
    entry->unsaved = false;
    entry->meta = entry_fresh_meta(catalog, ENTRY_FILE);
    entry_changed(catalog, entry, NULL);
}

void entry_vacate(struct entry *entry)
{
    entry->unsaved = false;
    if (entry->folder)
        entry->folder->kept = false;
    /* As anywhere, a directory outlives its last file. */
    entry->parent->folder->kept = true;
}

void entry_move(struct entry *from, struct entry *to, bool is_top)
{
    to->unsaved = from->unsaved;
    from->unsaved = false;
    if (from->kind == ENTRY_DIRECTORY) {
        to->folder->kept = true;
        from->folder->kept = false;
    }
    /* The parent stays, unless it moves too. */
    from->parent->folder->kept |= is_top;
}

void entry_set_meta(struct entry *entry, struct meta meta)
{
    entry->meta = meta;
}

struct lock *catalog_lock(struct catalog *catalog)
{
    return &catalog->lock;
}

struct entry *catalog_root(const struct catalog *catalog)
{
    return catalog->root;
}

void catalog_set_observer(struct catalog *catalog, entry_observer *observer, void *context)
{
    GUARD(&catalog->lock);
    catalog->observer = observer;
    catalog->observer_context = context;
}

struct arch *entry_arch(const struct entry *entry)
{
    if (!entry->parent)
        return NULL;
    return entry->parent->parent ? entry->parent->folder->arch : entry->folder->arch;
}

void entry_path(const struct entry *entry, struct buffer *path)
{
    size_t size = path_size(entry);
    char *start = buffer_reserve(path, size);
    if (!start || size == 0)
        return;
    for (char *end = start + size; entry->parent; entry = entry->parent) {
        *--end = '/';
        end -= strlen(entry->name);
        memcpy(end, entry->name, strlen(entry->name));
    }
    buffer_resize(path, path->size + size - 1);
}

bool entry_kernel_name(struct catalog *catalog, const struct entry *entry, struct buffer *name)
{
    struct span stem;
    struct span digest;
    if (!entry->args || !naming_split(entry->name, &stem, &digest))
        return false;
    if (!stem_is_cut(stem))
        return stem_to_name(stem, name);
    const struct kernel_name *known = keys_find_name(catalog, stem);
    if (known)
        buffer_add(name, known->text);
    return known && !name->failed;
}
