#include "share/fold.h"

#include "base/directory.h"
#include "base/dirlist.h"
#include "base/path.h"
#include "base/text.h"
#include "export/pack.h"

struct fold {
    const struct pack_dir *listing;
    int level;
    struct catalog *old, *fresh; /* NULL where there are no packs */
    struct kernels all;          /* of `old` */
    struct vector kept;          /* those that are not withdrawn */
    struct source_spec outputs;
};

static void fold_free(struct fold *fold)
{
    vector_free(&fold->kept);
    kernels_free(&fold->all);
    catalog_close(fold->old);
    catalog_close(fold->fresh);
    source_spec_free(&fold->outputs);
}

static bool open_packs(const struct source_spec *source, struct catalog **catalog,
                       struct error *err)
{
    const struct catalog_config config = {.spec = source, .read_only = true};
    return !source->count || (*catalog = catalog_open(&config, err));
}

static bool keep_if_wanted(struct fold *fold, struct kernel *kernel, struct error *err)
{
    const struct pack_dir *listing = fold->listing;
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    if (listing->unwanted && !kernel_key(fold->old, kernel, &key, &scratch, err))
        return false;
    return (listing->unwanted && digest_set_has(listing->unwanted, store_key_digest(&key))) ||
           withdrawals_filter(&listing->withdrawals, kernel, &fold->kept, err);
}

static bool write_arch(struct fold *fold, const char *arch, struct error *err)
{
    size_t first = fold->all.list.count, first_kept = fold->kept.count;
    if (!query_kernels(fold->old, QUERY_FILES, arch, &fold->all, err))
        return false;
    for (size_t i = first; i < fold->all.list.count; i++)
        if (!keep_if_wanted(fold, fold->all.list.items[i], err))
            return false;
    if (fold->kept.count == first_kept)
        return true;
    const struct vector kernels = {fold->kept.items + first_kept, fold->kept.count - first_kept, 0};
    const struct share_dir *dir = fold->listing->dir;
    const struct pack_file *top = fold->listing->packs.items[0];
    AUTO_FREE char *path = fold->listing->partial
                               ? share_dir_name_for(dir, path_base(top->path), err)
                               : share_dir_name(dir, arch, ".kdbz", err);
    struct newfile_place place = {dir->fd, path, dir->rights};
    place.rights.mode &= (mode_t)~S_IWGRP;
    struct exporter exporter = {.catalog = fold->old};
    progress_begin(&exporter.progress, "packing", kernels.count);
    bool written = path && export_pack(&exporter, &kernels, place, fold->level, err);
    progress_end(&exporter.progress);
    return written && source_spec_add(&fold->outputs, SOURCE_PATH, path, err);
}

static bool check_kernel(const struct fold *fold, struct kernel *original, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_KERNELS struct kernels found = {0};
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    struct object_info info;
    kernel_path(original, &path);
    if (!buffer_ok(&path, err) || !kernel_measure(fold->old, original, &info, err))
        return false;
    struct kernel *copy = query_path(fold->fresh, path.data, &found, err);
    if (copy && !kernel_load(fold->fresh, copy, &loaded, err))
        return false;
    return (copy && md5_equal(md5_of(buffer_span(&loaded.object)), info.md5)) ||
           fail_at(err, EIO, fold->listing->dir->path, "%s did not read back as it was written",
                   path.data);
}

static bool remove_pack(const struct fold *fold, const char *path)
{
    return unlinkat(fold->listing->dir->fd, path_base(path), 0) == 0;
}

static bool read_back(struct fold *fold, struct error *err)
{
    bool intact = open_packs(&fold->outputs, &fold->fresh, err);
    for (size_t i = 0; intact && i < fold->kept.count; i++)
        intact = check_kernel(fold, fold->kept.items[i], err);
    if (intact)
        return true;
    /* No one relies on our packs yet. One that is gone was folded by another compaction. */
    for (size_t i = 0; i < fold->outputs.count; i++)
        if (!remove_pack(fold, fold->outputs.parts[i].path) && (errno == ENOENT || errno == ESTALE))
            err->code = ESTALE;
    error_remedy(err, "the old packs stay");
    return false;
}

static bool delete_input(const struct fold *fold, const struct pack_file *pack, struct error *err)
{
    if (!pack_dir_check_replaced(fold->listing, pack, fold->fresh, err))
        return err->code == ENOENT || err->code == ESTALE;
    return remove_pack(fold, pack->path) || errno == ENOENT || errno == ESTALE ||
           fail_errno_at(err, pack->path,
                         "cannot delete it, though its kernels are in the new pack");
}

/* Lowest precedence first, so that no hidden kernel comes to the top in between. */
static bool delete_inputs(const struct fold *fold, struct error *err)
{
    const struct share_dir *dir = fold->listing->dir;
    bool all = true;
    share_dir_touch(dir);
    for (size_t i = fold->listing->packs.count; i-- > 0;) {
        const struct pack_file *pack = fold->listing->packs.items[i];
        struct error later;
        if (pack->fold && !delete_input(fold, pack, all ? err : &later))
            all = false;
    }
    share_dir_touch(dir);
    return all && (directory_sync_at(dir->fd) || fail_errno_at(err, dir->path, "cannot sync"));
}

bool fold_packs(const struct pack_dir *listing, int level, struct fold_result *result,
                struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec inputs = {0};
    AUTO(fold_free) struct fold fold = {listing, .level = level};
    AUTO(vector_free) struct vector archs = {0};
    if (!pack_dir_source(listing, false, &inputs, err) || !open_packs(&inputs, &fold.old, err))
        return false;
    if (!fold.old)
        return true;
    /* A pack that went while it was being opened is left out, and with it a winner perhaps. */
    if (pack_dir_is_stale(listing))
        return refuse(err, ESTALE);
    bool written = query_archs(fold.old, &archs, err);
    for (size_t i = 0; written && i < archs.count; i++)
        written = write_arch(&fold, archs.items[i], err);
    if (!written || !read_back(&fold, err) || !delete_inputs(&fold, err))
        return false;
    *result = (struct fold_result){inputs.count, fold.outputs.count, fold.kept.count,
                                   fold.all.list.count - fold.kept.count};
    return true;
}

/* The packs that have taken the place of the one called `first`. */
static bool list_successors(const struct share_dir *dir, const char *first, struct vector *names,
                            struct error *err)
{
    AUTO_FREE char *pattern =
        allocated(text_format("%.*s+*.kdbz", SPAN_BRIEF(share_dir_stem(first))), err);
    return pattern && dirlist_read(dir->fd, dir->path, pattern, names, err);
}

bool fold_run(const struct share_dir *dir, struct pack_run run, struct fold_result *result,
              struct error *err)
{
    AUTO(pack_dir_free) struct pack_dir listing = {.unwanted = run.unwanted, .mirror = run.mirror};
    AUTO(vector_free_items) struct vector successors = {0};
    if (!pack_dir_list_run(&listing, dir, &run.names, err) ||
        (!listing.lost_one && !pack_dir_choose(&listing, err)))
        return false;
    if (listing.lost_one)
        return true;
    if (!fold_packs(&listing, run.level, result, err) && err->code != ESTALE &&
        err->code != ENOENT && (err->code != EIO || !pack_dir_is_stale(&listing)))
        return false;
    if (!pack_dir_missed_withdrawal(&listing))
        return true;
    if (!list_successors(dir, run.names.items[0], &successors, err))
        return false;
    run.names = successors;
    return !successors.count || fold_run(dir, run, result, err);
}
