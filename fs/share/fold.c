/* Writes the new packs, reads them back, and only then deletes the old ones. */
#include "kdb/commands/compact.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "export/pack.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>

/* It sorts before a name that starts with a letter or digit, and before older ones of its kind. */
static char *new_path(const struct shelf *shelf, const char *arch, struct error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0) {
        error_set_errno(err, shelf->directory, "cannot choose a name");
        return NULL;
    }
    return allocated(text_format("%s/0-%016" PRIx64 "-%s-%016" PRIx64 ".kdbz", shelf->directory,
                                 UINT64_MAX - (uint64_t)clock_wall(), arch, random),
                     err);
}

/* Nodes watch the directory's times, which some filesystems leave alone when names change. */
static void announce(const struct shelf *shelf)
{
    utimensat(AT_FDCWD, shelf->directory, NULL, 0);
}

static bool write_arch(const struct shelf *shelf, const struct files *old, const char *arch,
                       const struct vector *rows, struct vector *outputs, struct error *err)
{
    struct packing packing = {.show_progress = true, .rights = shelf->rights};
    packing.rights.mode &= (mode_t)~S_IWGRP;
    AUTO_FREE char *path = new_path(shelf, arch, err);
    struct packing_result result;
    return path && packing_write(old->catalog, rows, path, &packing, &result, err) &&
           vector_adopt(outputs, STEAL(path), err);
}

static bool write_packs(const struct shelf *shelf, const struct files *old, struct vector *outputs,
                        struct error *err)
{
    AUTO(vector_free) struct vector rows = {0};
    for (size_t i = 0; i < old->list.count; i++) {
        const struct tree_file *file = old->list.items[i];
        bool last = i + 1 == old->list.count ||
                    strcmp(((struct tree_file *)old->list.items[i + 1])->arch, file->arch) != 0;
        if (!withdrawals_have(&shelf->withdrawals, file->path) &&
            !vector_add(&rows, file->row, err))
            return false;
        if (!rows.count || !last)
            continue;
        if (!write_arch(shelf, old, file->arch, &rows, outputs, err))
            return false;
        rows.count = 0;
    }
    return true;
}

static bool check_kernel(const struct files *fresh, const struct tree_file *was, struct error *err)
{
    const struct tree_file *file = files_at(fresh, was->path);
    AUTO_LOADED struct loaded loaded = {0};
    if (file && !files_load(fresh, file, &loaded, err))
        return false;
    return (file && md5_equal(md5_of(loaded.bytes), was->row->info.md5)) ||
           fail_at(err, EIO, fresh->source, "%s did not read back as it was written", was->path);
}

static bool read_back(const struct shelf *shelf, const struct files *old,
                      const struct vector *outputs, struct buffer *source, struct files *fresh,
                      struct error *err)
{
    for (size_t i = 0; i < outputs->count; i++)
        shelf_add_to_source(source, outputs->items[i]);
    bool sound = buffer_ok(source, err) && (!source->size || files_open(fresh, source->data, err));
    for (size_t i = 0; sound && i < old->list.count; i++) {
        const struct tree_file *was = old->list.items[i];
        sound = withdrawals_have(&shelf->withdrawals, was->path) || check_kernel(fresh, was, err);
    }
    if (sound)
        return true;
    /* No one relies on our packs yet. One that is gone was folded by another compaction. */
    for (size_t i = 0; i < outputs->count; i++)
        if (unlink(outputs->items[i]) != 0 && (errno == ENOENT || errno == ESTALE))
            err->code = ESTALE;
    error_remedy(err, "the old packs stay");
    return false;
}

static bool delete_pack(const struct shelf *shelf, const struct shelved *pack,
                        const struct files *fresh, struct error *err)
{
    if (!shelf_check_held(shelf, pack, fresh, err))
        return err->code == ENOENT || err->code == ESTALE;
    return unlink(pack->path) == 0 || errno == ENOENT || errno == ESTALE ||
           fail_errno_at(err, pack->path,
                         "cannot delete it, though its kernels are in the new pack");
}

/* Lowest precedence first, so that no hidden kernel comes to the top in between. */
static bool delete_packs(const struct shelf *shelf, const struct files *fresh, size_t *count,
                         struct error *err)
{
    bool all = true;
    announce(shelf);
    for (size_t i = shelf->packs.count; i-- > 0;) {
        const struct shelved *pack = shelf->packs.items[i];
        struct error later;
        if (pack->fold && !delete_pack(shelf, pack, fresh, all ? err : &later))
            all = false;
        *count += pack->fold;
    }
    announce(shelf);
    return all && path_sync_directory(shelf->directory, err);
}

bool fold_shelf(const struct shelf *shelf, struct folding *done, struct error *err)
{
    AUTO_BUFFER struct buffer old_source = {0}, fresh_source = {0};
    AUTO_FILES struct files old = {0}, fresh = {0};
    AUTO(vector_free_items) struct vector outputs = {0};
    if (!shelf_files(shelf, false, &old_source, &old, err))
        return false;
    if (!old.catalog)
        return true;
    /* A pack that went while it was being opened is left out, and with it a winner perhaps. */
    if (shelf_has_moved(shelf))
        return refuse(err, ESTALE);
    size_t inputs = 0;
    if (!write_packs(shelf, &old, &outputs, err) ||
        !read_back(shelf, &old, &outputs, &fresh_source, &fresh, err) ||
        !delete_packs(shelf, &fresh, &inputs, err))
        return false;
    *done = (struct folding){inputs, outputs.count, fresh.list.count,
                             old.list.count - fresh.list.count};
    return true;
}
