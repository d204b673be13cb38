/* `.elf/`: the same paths, read-only, with offload bundles unwrapped so that objdump takes them. */
#include "tree/file.h"
#include "tree/paths.h"

#include "base/log.h"
#include "object/object.h"

static bool unwrap(struct tree *tree, const struct row *row, struct span bundle, struct error *err)
{
    const struct arch *arch = entry_arch(row->entry);
    struct md5 md5 = row->info.hashed ? row->info.md5 : md5_of(bundle);
    if (tree->unwrapped.arch == arch && md5_equal(tree->unwrapped.bundle, md5))
        return true;
    tree->unwrapped.arch = NULL;
    buffer_free(&tree->unwrapped.elf);
    if (!object_unwrap(bundle, arch->name, &tree->unwrapped.elf, err)) {
        error_prefix(err, "%s: %s", row_store_path(row), row->entry->name);
        err->code = err->code == ENOMEM ? ENOMEM : EIO;
        return false;
    }
    tree->unwrapped.arch = arch;
    tree->unwrapped.bundle = md5;
    return true;
}

static bool measure(struct tree *tree, struct row *row, uint32_t *size, struct error *err)
{
    AUTO(reading_release) struct reading reading = {.tree = tree};
    reading.content = row_load(tree->catalog, row, err);
    if (!reading.content) {
        /* A damaged file is still listed; reading it gives the error. */
        log_error(err);
        return err->code == EIO || refuse(err, err->code);
    }
    struct span bytes = content_bytes(reading.content);
    if (!object_is_bundle(bytes))
        return true;
    GUARD(&tree->unwrapped.lock);
    if (!unwrap(tree, row, bytes, err))
        return err->code == EIO;
    *size = (uint32_t)tree->unwrapped.elf.size;
    return true;
}

static bool read_elf(struct row *row, struct reading *reading, struct error *err)
{
    struct tree *tree = reading->tree;
    struct span bytes = content_bytes(reading->content);
    if (!object_is_bundle(bytes))
        return true;
    GUARD(&tree->unwrapped.lock);
    if (!unwrap(tree, row, bytes, err))
        return false;
    reading_select(reading, buffer_span(&tree->unwrapped.elf));
    buffer_add(&reading->copy, reading->bytes);
    reading->bytes = buffer_span(&reading->copy);
    if (reading->at_end) {
        tree->unwrapped.arch = NULL;
        buffer_free(&tree->unwrapped.elf);
    }
    return buffer_ok(&reading->copy, err);
}

static bool lookup(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err)
{
    GUARD(tree->lock);
    struct entry *entry = entry_find(tree->catalog, name->directory->entry, name->text);
    return !entry || paths_find(tree, &elf_view, entry, found, err);
}

const struct view elf_view = {
    .tag = 1,
    .root_name = ".elf",
    .lookup = lookup,
    .list = paths_list,
    .announce = paths_announce,
    .measure = measure,
    .read = read_elf,
};
