#include "share/pack_dir.h"

#include "base/dirlist.h"
#include "base/path.h"
#include "miopen/target.h"
#include "source/folder.h"
#include "source/mirror.h"

#include <fcntl.h>
#include <stdio.h>

/* One pass over a pack's keys. */
struct pack_scan {
    const struct pack_dir *listing;
    struct store *store;
    struct pack_file *pack;    /* for count_key */
    struct catalog *successor; /* for find_key */
    struct buffer path;
};

/* It lasts until the next call. Where two digests collide, the tree spells one in `full`. */
static const char *path_of(struct pack_scan *scan, const struct store_key *key, bool full)
{
    char arch[ARCH_SIZE];
    snprintf(arch, sizeof arch, "%.*s", SPAN_BRIEF(key->arch));
    buffer_resize(&scan->path, 0);
    key_path(NULL, key, arch, full, &scan->path);
    return buffer_span(&scan->path).data;
}

static bool is_withdrawn(struct pack_scan *scan, const struct store_key *key)
{
    const struct withdrawals *list = &scan->listing->withdrawals;
    if (scan->listing->unwanted && digest_set_has(scan->listing->unwanted, store_key_digest(key)))
        return true;
    return list->paths.count && (withdrawals_have(list, path_of(scan, key, false)) ||
                                 withdrawals_have(list, path_of(scan, key, true)));
}

static bool has_arch(const struct pack_file *pack, struct span arch)
{
    for (size_t i = 0; i < pack->archs.count; i++)
        if (span_is(arch, pack->archs.items[i]))
            return true;
    return false;
}

static bool count_key(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    struct pack_scan *scan = context;
    if (!target_is_arch(key->arch) || key_is_private(key->args))
        return fail(err, EIO, "damaged pack (a key is none of MIOpen's)");
    scan->pack->withdrawn += is_withdrawn(scan, key);
    return has_arch(scan->pack, key->arch) ||
           vector_adopt(&scan->pack->archs, strndup(key->arch.data, key->arch.size), err);
}

/* Withdrawing a damaged kernel lets the rest of its pack be folded. */
static bool decode_key(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    struct pack_scan *scan = context;
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    if (is_withdrawn(scan, key) || (store_fetch(scan->store, key, &blob, err) &&
                                    store_decode(scan->store, &blob, &object, err)))
        return true;
    return err->code != ENOMEM && fail(err, EIO, "%s cannot be read", path_of(scan, key, false));
}

static bool has_key(struct catalog *catalog, const char *path, const struct store_key *key)
{
    struct error ignored; /* Whatever the cause, the old pack stays. */
    AUTO_KERNELS struct kernels found = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    struct kernel *kernel = catalog ? query_path(catalog, path, &found, &ignored) : NULL;
    struct store_key held;
    return kernel && kernel_key(catalog, kernel, &held, &scratch, &ignored) &&
           span_equal(held.name, key->name) && span_equal(held.args, key->args);
}

static bool find_key(void *context, const struct store_key *key, const struct object_info *info,
                     struct error *err)
{
    (void)info;
    struct pack_scan *scan = context;
    return has_key(scan->successor, path_of(scan, key, false), key) ||
           has_key(scan->successor, path_of(scan, key, true), key) || is_withdrawn(scan, key) ||
           fail(err, EIO, "%s is not in the new pack", path_of(scan, key, false));
}

static const char *readable(const struct pack_file *pack)
{
    return pack->copy ? pack->copy : pack->path;
}

static bool scan_pack(const char *path, struct pack_scan scan, store_visitor *visit,
                      struct error *err)
{
    AUTO(cleanup_store) struct store *store = store_open(path, STORE_FROZEN, err);
    if (store && !store_traits(store)->immutable)
        return fail_at(err, EINVAL, path, "a store, but not a pack");
    scan.store = store;
    bool scanned = store && store_scan(store, visit, &scan, err) && buffer_ok(&scan.path, err);
    buffer_free(&scan.path);
    return scanned;
}

/* Takes `err` as the pack's problem, unless it is one of ours. */
static bool skip(struct pack_dir *listing, struct pack_file *pack, struct error *err)
{
    if (err->code == ENOMEM)
        return false;
    listing->skipped++;
    listing->lost_one |= err->code == ENOENT;
    pack->problem = strdup(error_message(err).text);
    return allocated(pack->problem, err);
}

static bool examine(struct pack_dir *listing, struct pack_file *pack, store_visitor *visit,
                    struct error *err)
{
    return scan_pack(readable(pack), (struct pack_scan){listing, .pack = pack}, visit, err) ||
           skip(listing, pack, err);
}

static bool take_stamp(const struct share_dir *dir, struct pack_file *pack, struct error *err)
{
    struct stat status;
    if (fstatat(dir->fd, path_base(pack->path), &status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail_on_path(err, pack->path);
    pack->stamp = stamp_of(&status);
    return S_ISREG(status.st_mode) || fail_at(err, EINVAL, pack->path, "not a regular file");
}

static bool add_pack(struct pack_dir *listing, const char *name, struct error *err)
{
    size_t size = strlen(listing->dir->path) + strlen(name) + 2;
    struct pack_file *pack = calloc(1, sizeof *pack + size);
    if (!vector_adopt(&listing->packs, pack, err))
        return false;
    snprintf(pack->path, size, "%s/%s", listing->dir->path, name);
    pack->copy = listing->mirror ? mirror_copy_of(listing->mirror, name) : NULL;
    return take_stamp(listing->dir, pack, err) ? examine(listing, pack, count_key, err)
                                               : skip(listing, pack, err);
}

static bool add_packs(struct pack_dir *listing, const struct vector *names, struct error *err)
{
    for (size_t i = 0; i < names->count; i++)
        if (!add_pack(listing, names->items[i], err))
            return false;
    return true;
}

bool pack_dir_list(struct pack_dir *listing, const struct share_dir *dir, struct error *err)
{
    listing->dir = dir;
    AUTO(vector_free_items) struct vector names = {0};
    struct stat status;
    return withdrawals_read(&listing->withdrawals, dir, err) &&
           dirlist_read_stable(dir->fd, dir->path, PACK_PATTERN, DIRLIST_TRIES, &names, &status,
                               err) &&
           add_packs(listing, &names, err);
}

bool pack_dir_list_run(struct pack_dir *listing, const struct share_dir *dir,
                       const struct vector *names, struct error *err)
{
    listing->dir = dir;
    listing->partial = true;
    return withdrawals_read(&listing->withdrawals, dir, err) && add_packs(listing, names, err);
}

void pack_dir_free(struct pack_dir *listing)
{
    for (size_t i = 0; i < listing->packs.count; i++) {
        struct pack_file *pack = listing->packs.items[i];
        vector_free_items(&pack->archs);
        free(pack->problem);
        free(pack->copy);
    }
    vector_free_items(&listing->packs);
    withdrawals_free(&listing->withdrawals);
}

static bool needs_folding(const struct pack_dir *listing, const struct pack_file *pack)
{
    if (pack->problem || pack->archs.count == 0)
        return false;
    if (pack->withdrawn || pack->archs.count > 1)
        return true;
    for (size_t i = 0; i < listing->packs.count; i++) {
        const struct pack_file *other = listing->packs.items[i];
        if (other != pack && !other->problem && has_arch(other, span_of(pack->archs.items[0])))
            return true;
    }
    return false;
}

bool pack_dir_choose(struct pack_dir *listing, struct error *err)
{
    for (size_t i = 0; i < listing->packs.count; i++) {
        struct pack_file *pack = listing->packs.items[i];
        if (needs_folding(listing, pack) && !examine(listing, pack, decode_key, err))
            return false;
    }
    /* A pack whose only companion proved damaged needs nothing after all. */
    for (size_t i = 0; i < listing->packs.count; i++) {
        struct pack_file *pack = listing->packs.items[i];
        pack->fold = needs_folding(listing, pack);
    }
    return true;
}

bool pack_dir_is_stale(const struct pack_dir *listing)
{
    for (size_t i = 0; i < listing->packs.count; i++) {
        const struct pack_file *pack = listing->packs.items[i];
        struct stat now;
        if (fstatat(listing->dir->fd, path_base(pack->path), &now, AT_SYMLINK_NOFOLLOW) != 0) {
            if (errno == ENOENT || errno == ESTALE)
                return true;
            continue;
        }
        /* Not the inode number, which SeaweedFS changes for one and the same file. */
        if (now.st_size != pack->stamp.size || stamp_of(&now).mtime != pack->stamp.mtime)
            return true;
    }
    return listing->lost_one;
}

bool pack_dir_missed_withdrawal(const struct pack_dir *listing)
{
    struct error ignored; /* The next attempt reports it. */
    AUTO(withdrawals_free) struct withdrawals now = {0};
    return !withdrawals_read(&now, listing->dir, &ignored) ||
           !span_equal(buffer_span(&now.text), buffer_span(&listing->withdrawals.text));
}

bool pack_dir_source(const struct pack_dir *listing, bool all, struct source_spec *source,
                     struct error *err)
{
    for (size_t i = 0; i < listing->packs.count; i++) {
        const struct pack_file *pack = listing->packs.items[i];
        if ((all ? !pack->problem : pack->fold) &&
            !source_spec_add(source, SOURCE_PATH, readable(pack), err))
            return false;
    }
    return true;
}

bool pack_dir_check_replaced(const struct pack_dir *listing, const struct pack_file *pack,
                             struct catalog *successor, struct error *err)
{
    return scan_pack(readable(pack), (struct pack_scan){listing, .successor = successor}, find_key,
                     err);
}
