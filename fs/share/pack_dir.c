/* Lists one identity's packs, checks them, and chooses those to fold. */
#include "kdb/commands/compact.h"

#include "base/path.h"
#include "base/text.h"
#include "catalog/private_key.h"
#include "miopen/target.h"
#include "source/folder.h"

#include <dirent.h>
#include <stdio.h>

struct tree_path {
    char text[ARCH_SIZE + sizeof(struct stem) + sizeof(struct file_name)];
};

/* One pass over a pack's keys. */
struct pass {
    const struct shelf *shelf;
    struct store *store;
    struct shelved *pack;      /* for note_key */
    const struct files *files; /* for find_key */
};

bool shelf_list(const char *directory, bool (*wanted)(const char *name), struct vector *paths,
                struct error *err)
{
    struct dirent **names;
    int count = scandir(directory, &names, NULL, NULL);
    if (count < 0)
        return fail_errno_at(err, directory, "cannot list the directory");
    bool listed = true;
    for (int i = 0; i < count; i++) {
        if (listed && wanted(names[i]->d_name))
            listed = vector_adopt(paths, path_join(directory, names[i]->d_name), err);
        free(names[i]);
    }
    free(names);
    vector_sort(paths, folder_order);
    return listed;
}

static struct tree_path path_of(const struct store_key *key, size_t digits)
{
    char arch[ARCH_SIZE];
    snprintf(arch, sizeof arch, "%.*s", SPAN_BRIEF(key->arch));
    struct stem stem = stem_of(key->name), scratch;
    struct tree_path path;
    snprintf(path.text, sizeof path.text, "%s/%s/%s", arch, naming_solver(stem.text, &scratch),
             naming_file(stem.text, md5_of_args(arch, key->args), digits).text);
    return path;
}

/* Where two digests collide, the tree spells one in full. */
static const size_t spellings[] = {DIGEST_DIGITS, MD5_DIGITS};

static bool is_withdrawn(const struct shelf *shelf, const struct store_key *key)
{
    for (size_t i = 0; i < COUNT_OF(spellings) && shelf->withdrawals.paths.count; i++)
        if (withdrawals_have(&shelf->withdrawals, path_of(key, spellings[i]).text))
            return true;
    return false;
}

static bool has_arch(const struct shelved *pack, struct span arch)
{
    for (size_t i = 0; i < pack->archs.count; i++)
        if (span_is(arch, pack->archs.items[i]))
            return true;
    return false;
}

static bool note_key(void *context, const struct store_key *key, const struct object_info *info,
                     struct error *err)
{
    (void)info;
    const struct pass *pass = context;
    if (!target_is_arch(key->arch) || span_starts(key->args, PRIVATE_KEY_PREFIX))
        return fail(err, EIO, "damaged pack (a key is none of MIOpen's)");
    pass->pack->withdrawn += is_withdrawn(pass->shelf, key);
    return has_arch(pass->pack, key->arch) ||
           vector_adopt(&pass->pack->archs, strndup(key->arch.data, key->arch.size), err);
}

/* Withdrawing a damaged kernel lets the rest of its pack be folded. */
static bool decode_key(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    const struct pass *pass = context;
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    if (is_withdrawn(pass->shelf, key) || (store_fetch(pass->store, key, &blob, err) &&
                                           store_decode(pass->store, &blob, &object, err)))
        return true;
    return err->code != ENOMEM &&
           fail(err, EIO, "%s cannot be read", path_of(key, DIGEST_DIGITS).text);
}

static bool find_key(void *context, const struct store_key *key, const struct object_info *info,
                     struct error *err)
{
    (void)info;
    const struct pass *pass = context;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const struct tree_file *file = files_at(pass->files, path_of(key, spellings[i]).text);
        if (file && span_equal(file->name, key->name) && span_equal(file->args, key->args))
            return true;
    }
    return is_withdrawn(pass->shelf, key) ||
           fail(err, EIO, "%s is not in the new pack", path_of(key, DIGEST_DIGITS).text);
}

static bool visit_keys(const char *path, struct pass pass, store_visitor *visit, struct error *err)
{
    AUTO(cleanup_store) struct store *store = store_open(path, STORE_FROZEN, err);
    if (store && store_format(store) != STORE_PACK)
        return fail_at(err, EINVAL, path, "a store, but not a pack");
    pass.store = store;
    return store && store_scan(store, visit, &pass, err);
}

/* Takes `err` as the pack's problem, unless it is one of ours. */
static bool set_aside(struct shelved *pack, struct error *err)
{
    if (err->code == ENOMEM)
        return false;
    pack->fold = false;
    pack->problem = strdup(error_message(err).text);
    return allocated(pack->problem, err);
}

static bool examine(const struct shelf *shelf, struct shelved *pack, store_visitor *visit,
                    struct error *err)
{
    return visit_keys(pack->path, (struct pass){.shelf = shelf, .pack = pack}, visit, err) ||
           set_aside(pack, err);
}

static bool add_pack(struct shelf *shelf, const char *path, struct error *err)
{
    size_t size = strlen(path) + 1;
    if (!vector_adopt(&shelf->packs, calloc(1, sizeof(struct shelved) + size), err))
        return false;
    struct shelved *pack = shelf->packs.items[shelf->packs.count - 1];
    memcpy(pack->path, path, size);
    struct stat status;
    if (lstat(path, &status) != 0) {
        error_set_errno(err, NULL, "%s", path);
        return set_aside(pack, err);
    }
    pack->stamp = stamp_of(&status);
    if (S_ISREG(status.st_mode))
        return examine(shelf, pack, note_key, err);
    error_set(err, EINVAL, path, "not a regular file");
    return set_aside(pack, err);
}

static bool is_pack(const char *name)
{
    return path_has_extension(name, ".kdbz");
}

bool shelf_open(struct shelf *shelf, const char *directory, struct error *err)
{
    struct stat status;
    shelf->directory = realpath(directory, NULL);
    if (!shelf->directory || stat(shelf->directory, &status) != 0)
        return fail_errno(err, "%s", directory);
    shelf->rights = (struct newfile_rights){(status.st_mode & 0064) | 0600, true, status.st_gid};
    AUTO(vector_free_items) struct vector paths = {0};
    if (!withdrawals_read(&shelf->withdrawals, shelf->directory, err) ||
        !shelf_list(shelf->directory, is_pack, &paths, err))
        return false;
    for (size_t i = 0; i < paths.count; i++)
        if (!add_pack(shelf, paths.items[i], err))
            return false;
    return true;
}

void shelf_close(struct shelf *shelf)
{
    for (size_t i = 0; i < shelf->packs.count; i++) {
        struct shelved *pack = shelf->packs.items[i];
        vector_free_items(&pack->archs);
        free(pack->problem);
    }
    vector_free_items(&shelf->packs);
    withdrawals_free(&shelf->withdrawals);
    free(shelf->directory);
}

static bool needs_folding(const struct shelf *shelf, const struct shelved *pack)
{
    if (pack->problem || pack->archs.count == 0)
        return false;
    if (pack->withdrawn || pack->archs.count > 1)
        return true;
    for (size_t i = 0; i < shelf->packs.count; i++) {
        const struct shelved *other = shelf->packs.items[i];
        if (other != pack && !other->problem && has_arch(other, span_of(pack->archs.items[0])))
            return true;
    }
    return false;
}

bool shelf_choose(struct shelf *shelf, struct error *err)
{
    for (size_t i = 0; i < shelf->packs.count; i++) {
        struct shelved *pack = shelf->packs.items[i];
        if (needs_folding(shelf, pack) && !examine(shelf, pack, decode_key, err))
            return false;
    }
    for (size_t i = 0; i < shelf->packs.count; i++) {
        struct shelved *pack = shelf->packs.items[i];
        pack->fold = needs_folding(shelf, pack);
    }
    return true;
}

bool shelf_has_moved(const struct shelf *shelf)
{
    for (size_t i = 0; i < shelf->packs.count; i++) {
        const struct shelved *pack = shelf->packs.items[i];
        struct stat status;
        if (lstat(pack->path, &status) != 0) {
            if (errno == ENOENT || errno == ESTALE)
                return true;
            continue;
        }
        struct stamp now = stamp_of(&status);
        /* Not the inode number, which SeaweedFS changes for one and the same file. */
        if (now.size != pack->stamp.size || now.mtime != pack->stamp.mtime)
            return true;
    }
    return false;
}

void shelf_add_to_source(struct buffer *source, const char *path)
{
    buffer_add_text(source, source->size ? ":" : "");
    for (const char *at = path; *at; at++)
        buffer_add(source, *at == ':' ? span_of("\\:") : (struct span){at, 1});
}

bool shelf_files(const struct shelf *shelf, bool all, struct buffer *source, struct files *files,
                 struct error *err)
{
    for (size_t i = 0; i < shelf->packs.count; i++) {
        const struct shelved *pack = shelf->packs.items[i];
        if (all ? !pack->problem : pack->fold)
            shelf_add_to_source(source, pack->path);
    }
    return buffer_ok(source, err) && (!source->size || files_open(files, source->data, err));
}

bool shelf_check_held(const struct shelf *shelf, const struct shelved *pack,
                      const struct files *files, struct error *err)
{
    return visit_keys(pack->path, (struct pass){.shelf = shelf, .files = files}, find_key, err);
}
