#include "source/listing.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "source/libraries.h"
#include "source/versions.h"

#include <linux/limits.h>
#include <stdio.h>

/* How often to stat a pack, which is replaced but never edited, in an unchanged directory. */
#define PACK_INTERVAL (60 * SECOND)

/* How often to read a remote directory whose times show no change. */
#define POLLS_PER_READ 10

struct listed {
    struct source_file file; /* `real` is NULL while the name leads to no usable file */
    bool direct;             /* it is no link, so only a change to the directory replaces it */
    bool finished;           /* no program seems to be copying it into place still */
    bool warned;
};

struct file_listing {
    enum listing_kind kind;
    struct versions versions; /* for a file, only the path and purpose of `top` are used */
    char version[NAME_MAX + 1];
    unsigned generation; /* that of the folder which `entries` mirrors */
    bool stale;          /* `entries` must be rebuilt from the folder */
    struct vector entries;
    struct vector files; /* with room for every entry */
    int64_t packs_due;
    char *mirrored; /* the directory that its files stand for, or NULL */
    bool remote;
    unsigned polls;
    bool warned;
};

/* Whether its paths are settled when it is opened. */
static bool is_fixed(const struct file_listing *listing)
{
    return listing->kind == LISTING_FILE || listing->kind == LISTING_LIBRARIES;
}

static bool add_entry(struct vector *entries, char *path, struct error *err)
{
    AUTO_FREE char *owned = allocated(path, err);
    if (!owned || !vector_adopt(entries, calloc(1, sizeof(struct listed)), err))
        return false;
    struct listed *entry = entries->items[entries->count - 1];
    entry->file.path = STEAL(owned);
    return true;
}

static void entries_free(struct vector *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        struct listed *entry = entries->items[i];
        free(entry->file.path);
        free(entry->file.real);
    }
    vector_free_items(entries);
}

/* Carries over the entries that stay, and leaves the others in `old`. Both are in folder_order. */
static void keep_entries(struct vector *fresh, struct vector *old)
{
    for (size_t i = 0, j = 0; i < fresh->count && j < old->count;) {
        struct listed *a = fresh->items[i], *b = old->items[j];
        int order = folder_order(a->file.path, b->file.path);
        if (order == 0) {
            fresh->items[i] = b;
            old->items[j] = a;
        }
        i += order <= 0;
        j += order >= 0;
    }
}

static bool is_pack(const char *name)
{
    return path_has_extension(name, ".kdbz");
}

static bool mirror(struct file_listing *listing, const struct folder *folder, bool *changed,
                   struct error *err)
{
    AUTO(entries_free) struct vector entries = {0};
    for (size_t i = 0; i < folder->stores.count; i++) {
        const char *name = folder->stores.items[i];
        bool wanted =
            listing->kind == LISTING_STORES ||
            (listing->kind == LISTING_PACKS ? is_pack(name) : folder_is_user_database(name));
        if (wanted &&
            !add_entry(&entries,
                       path_join(listing->mirrored ? listing->mirrored : folder->path, name), err))
            return false;
    }
    /* Grow now, so that collect_files cannot fail halfway. */
    size_t shown = listing->files.count;
    bool room = true;
    while (room && listing->files.count < entries.count)
        room = vector_add(&listing->files, NULL, err);
    listing->files.count = shown;
    if (!room)
        return false;

    struct vector old = listing->entries;
    keep_entries(&entries, &old);
    for (size_t i = 0; i < old.count; i++)
        *changed |= ((const struct listed *)old.items[i])->file.real != NULL;
    listing->entries = entries;
    entries = old;
    listing->generation = folder->generation;
    listing->stale = false;
    return true;
}

/* ENOENT has no text where the file is simply gone. */
static char *locate(const struct file_listing *listing, struct listed *entry, struct error *err)
{
    const struct folder *folder = versions_folder(&listing->versions);
    const char *path = entry->file.path, *name = path_base(path);
    bool named = is_fixed(listing);
    struct stat status;
    refuse(err, ENOENT);
    AUTO_FREE char *real = named          ? resolve_path(path, folder->purpose, &status, err)
                           : folder->real ? folder_resolve(folder, name, &status, err)
                                          : NULL;
    if (!real)
        return NULL;
    AUTO_FREE char *plain = named ? NULL : path_join(folder->real, name);
    entry->direct = strcmp(real, plain ? plain : path) == 0;
    if (status.st_mode == 0 && (named || entry->direct))
        return NULL;
    if (status.st_mode == 0)
        return fail_null_at(err, ENOENT, path,
                            "links to %s, which is missing" REMEDY "repair or remove the link",
                            real);
    if (!S_ISREG(status.st_mode))
        return fail_null_at(err, ENOENT, path,
                            "is not a regular file" REMEDY "put a store in its place");
    return folder->purpose == FOR_READING || resolve_check_sidecars(real, err) ? STEAL(real) : NULL;
}

/* One or two system calls, for the usual case. */
static bool is_untouched(const struct file_listing *listing, const struct listed *entry)
{
    struct stat status;
    struct stamp stamp;
    return entry->direct && entry->file.real &&
           (!is_fixed(listing) ||
            (lstat(entry->file.real, &status) == 0 && S_ISREG(status.st_mode))) &&
           stamp_take(entry->file.real, &stamp) && stamp_equal(&stamp, &entry->file.stamp);
}

/* Returns whether the entry changed. */
static bool examine(const struct file_listing *listing, struct listed *entry)
{
    struct error err;
    struct stamp stamp = {0};
    AUTO_FREE char *real = locate(listing, entry, &err);
    if (real && !stamp_take(real, &stamp))
        return false;
    if (!real && error_has_reason(&err) && !entry->warned)
        log_warning("%s", error_message(&err).text);
    entry->warned = !real && error_has_reason(&err);
    if (!real && err.code != ENOENT && err.code != ELOOP && !resolve_refused(&err))
        return false;
    struct source_file *file = &entry->file;
    bool same = real && file->real
                    ? strcmp(real, file->real) == 0 && stamp_equal(&stamp, &file->stamp)
                    : real == file->real;
    entry->finished = real && (same || stamp.mtime < clock_wall() - PACK_INTERVAL);
    if (same)
        return false;
    free(file->real);
    *file = (struct source_file){file->path,
                                 STEAL(real),
                                 stamp,
                                 listing->kind == LISTING_FILE,
                                 is_pack(file->path),
                                 listing->kind == LISTING_PACKS,
                                 listing->mirrored != NULL};
    return true;
}

static void collect_files(struct file_listing *listing)
{
    listing->files.count = 0;
    for (size_t i = 0; i < listing->entries.count; i++) {
        struct listed *entry = listing->entries.items[i];
        if (entry->file.real)
            listing->files.items[listing->files.count++] = &entry->file;
    }
}

/* Packs are immutable (see SOURCE_PACKS), so only local ones get a stat, when it is `due`. */
static bool can_skip_stat(const struct file_listing *listing, const struct listed *entry,
                          bool reread, bool due)
{
    if (!entry->direct || !is_pack(entry->file.path) || is_fixed(listing))
        return false;
    if (!listing->remote)
        return !reread && !due;
    return entry->finished && (!reread || listing->kind == LISTING_PACKS);
}

static bool update(struct file_listing *listing, bool thorough, bool *changed, struct error *err)
{
    bool ok = true, reread = false;
    if (!is_fixed(listing)) {
        bool moved = false;
        /* A client may have cached the directory's times, and SeaweedFS does not move them. */
        if (listing->remote && (thorough || ++listing->polls % POLLS_PER_READ == 0))
            listing->versions.top.settled = false;
        ok = listing->kind == LISTING_PACKS ? folder_refresh(&listing->versions.top, err)
                                            : versions_refresh(&listing->versions, &moved, err);
        /* A directory of packs may be out of reach, but a refused link deserves a warning. */
        ok = ok || (listing->kind == LISTING_PACKS && err->code != EPERM);
        const struct folder *folder = versions_folder(&listing->versions);
        listing->stale |= moved || folder->generation != listing->generation;
        reread = listing->stale;
        if (reread && !mirror(listing, folder, changed, err))
            return false;
    }
    int64_t now = clock_steady();
    bool due = reread || thorough || now >= listing->packs_due;
    if (due)
        listing->packs_due = now + PACK_INTERVAL;
    for (size_t i = 0; i < listing->entries.count; i++) {
        struct listed *entry = listing->entries.items[i];
        if (!thorough && can_skip_stat(listing, entry, reread, due))
            continue;
        if (reread || !is_untouched(listing, entry))
            *changed |= examine(listing, entry);
        else
            entry->finished = true;
    }
    if (*changed)
        collect_files(listing);
    return ok;
}

static bool add_fixed_entries(struct file_listing *listing, const char *path, struct error *err)
{
    AUTO(vector_free_items) struct vector paths = {0};
    bool added = listing->kind == LISTING_FILE ? vector_adopt(&paths, strdup(path), err)
                                               : libraries_find(path, &paths, err);
    for (size_t i = 0; added && i < paths.count; i++)
        added = add_entry(&listing->entries, STEAL(paths.items[i]), err) &&
                vector_add(&listing->files, NULL, err);
    return added;
}

static struct file_listing *open_listing(const char *path, const char *version,
                                         const char *mirrored, enum listing_kind kind,
                                         enum purpose purpose, struct error *err)
{
    struct file_listing *listing = allocated(calloc(1, sizeof *listing), err);
    if (!listing)
        return NULL;
    listing->kind = kind;
    listing->versions.top = (struct folder){.path = strdup(path),
                                            .purpose = purpose,
                                            .is_volatile = kind == LISTING_PACKS,
                                            .only_version = version ? listing->version : NULL};
    snprintf(listing->version, sizeof listing->version, "%s", version ? version : "");
    bool changed = true;
    if (allocated(listing->versions.top.path, err) &&
        (!mirrored || (listing->mirrored = allocated(strdup(mirrored), err))) &&
        (!is_fixed(listing) || add_fixed_entries(listing, path, err)) &&
        update(listing, true, &changed, err))
        return listing;
    if (kind == LISTING_PACKS && err->code == EPERM) {
        log_warning("%s", error_message(err).text);
        listing->warned = true;
        return listing;
    }
    listing_close(listing);
    return NULL;
}

struct file_listing *listing_open(const char *path, enum listing_kind kind, enum purpose purpose,
                                  struct error *err)
{
    return open_listing(path, NULL, NULL, kind, purpose, err);
}

struct file_listing *listing_open_version(const char *path, const char *version,
                                          enum listing_kind kind, enum purpose purpose,
                                          struct error *err)
{
    return open_listing(path, version, NULL, kind, purpose, err);
}

struct file_listing *listing_open_mirror(const char *local, const char *remote, struct error *err)
{
    return open_listing(local, NULL, remote, LISTING_PACKS, FOR_READING, err);
}

void listing_close(struct file_listing *listing)
{
    if (!listing)
        return;
    versions_free(&listing->versions);
    entries_free(&listing->entries);
    vector_free(&listing->files);
    free(listing->mirrored);
    free(listing);
}

void listing_set_remote(struct file_listing *listing)
{
    listing->remote = true;
}

bool listing_refresh(struct file_listing *listing, bool thorough)
{
    struct error err;
    bool changed = false;
    bool ok = update(listing, thorough, &changed, &err);
    if (!ok && !listing->warned)
        log_warning("%s", error_message(&err).text);
    listing->warned = !ok;
    return changed;
}

const struct vector *listing_files(const struct file_listing *listing)
{
    return &listing->files;
}

const char *listing_path(const struct file_listing *listing)
{
    return versions_folder(&listing->versions)->path;
}
