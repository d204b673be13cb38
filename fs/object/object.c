#include "object/object.h"

#include "object/bundle.h"
#include "object/elf_file.h"
#include "object/xnack.h"

#include <stdio.h>

/* The code knows best; the id serves for bitcode, and for processors newer than our table. */
static struct gpu_name entry_gpu(const struct bundle_entry *entry)
{
    struct gpu_name gpu = elf_file_gpu(entry->bytes);
    return gpu.text[0] ? gpu : gpu_of_id(entry->id);
}

enum object_shape object_shape(struct span bytes)
{
    if (!bundle_begins(bytes))
        return elf_file_shape(bytes);
    AUTO_BUNDLE struct bundle bundle = {0};
    struct error err;
    if (!bundle_open(&bundle, bytes, &err)) {
        if (err.code == EFBIG)
            return OBJECT_BUNDLE;
        /* A stream whose end is still zeros looks like any other damage. */
        return err.code == ENOEXEC ? OBJECT_FOREIGN : OBJECT_CUT;
    }
    for (struct bundle_entry entry; bundle_next(&bundle, &entry);) {
        if (magic_is_blank(entry.bytes) || elf_file_shape(entry.bytes) == OBJECT_CUT)
            return OBJECT_CUT;
    }
    return OBJECT_BUNDLE;
}

bool object_is_bundle(struct span bytes)
{
    return bytes.size >= sizeof "CCOB" && bundle_begins(bytes);
}

struct gpu_name object_gpu(struct span bytes)
{
    AUTO_BUNDLE struct bundle bundle = {0};
    struct error err;
    if (!bundle_open(&bundle, bytes, &err))
        return elf_file_gpu(bytes);
    struct gpu_name gpu = {0};
    for (struct bundle_entry entry; !gpu.text[0] && bundle_next(&bundle, &entry);)
        gpu = entry_gpu(&entry);
    return gpu;
}

bool object_suits(struct span bytes, const char *arch)
{
    AUTO_BUNDLE struct bundle bundle = {0};
    struct error err;
    if (!bundle_open(&bundle, bytes, &err))
        return gpu_fit(elf_file_gpu(bytes), arch) != FIT_NONE;
    for (struct bundle_entry entry; bundle_next(&bundle, &entry);) {
        if (gpu_fit(entry_gpu(&entry), arch) != FIT_NONE)
            return true;
    }
    return false;
}

/* HIP picks an entry by its id, and the loader then checks the ELF file's flags. */
static bool entry_fits_xnack(const struct bundle_entry *entry, enum xnack mode)
{
    return xnack_agree(xnack_of_id(entry->id), mode) &&
           xnack_agree(xnack_of_elf(entry->bytes), mode);
}

bool object_fits_xnack(struct span bytes, const char *arch)
{
    enum xnack mode = xnack_of_arch(arch);
    AUTO_BUNDLE struct bundle bundle = {0};
    struct error err;
    if (mode == XNACK_ANY || !bundle_open(&bundle, bytes, &err))
        return xnack_agree(xnack_of_elf(bytes), mode);
    bool refused = false;
    for (struct bundle_entry entry; bundle_next(&bundle, &entry);) {
        if (gpu_fit(entry_gpu(&entry), arch) == FIT_NONE)
            continue;
        if (entry_fits_xnack(&entry, mode))
            return true;
        refused = true;
    }
    return !refused;
}

enum flaw object_flaw(struct span bytes, const char *arch, struct gpu_name *gpu)
{
    enum object_shape shape = object_shape(bytes);
    if (shape == OBJECT_CUT || shape == OBJECT_FOREIGN)
        return shape == OBJECT_CUT ? FLAW_CUT : FLAW_NOT_CODE;
    if (!object_suits(bytes, arch))
        *gpu = object_gpu(bytes);
    else if (!object_fits_xnack(bytes, arch))
        snprintf(gpu->text, sizeof gpu->text, "%.*s:xnack%c", (int)strcspn(arch, "_"), arch,
                 xnack_of_arch(arch) == XNACK_ON ? '-' : '+');
    else
        return FLAW_NONE;
    return FLAW_OTHER_ARCH;
}

/* The processor counts first, then the features. All that fit in no known way rank the same. */
static int entry_rank(const struct bundle_entry *entry, const char *arch)
{
    enum gpu_fit fit = gpu_fit(entry_gpu(entry), arch);
    return fit < FIT_GENERIC ? 0 : 2 * (int)fit + gpu_features_agree(entry->id, arch);
}

bool object_unwrap(struct span bundle, const char *arch, struct buffer *elf, struct error *err)
{
    AUTO_BUNDLE struct bundle opened = {0};
    if (!bundle_open(&opened, bundle, err)) {
        err->code = err->code == ENOMEM ? ENOMEM : EIO;
        return false;
    }
    struct span best = {0};
    int best_rank = -1;
    for (struct bundle_entry entry; bundle_next(&opened, &entry);) {
        int rank = entry_rank(&entry, arch);
        if (rank > best_rank && elf_file_shape(entry.bytes) == OBJECT_ELF) {
            best = entry.bytes;
            best_rank = rank;
        }
    }
    if (!best.data)
        return fail(err, EIO, "the offload bundle holds no whole ELF file for an AMD GPU");
    buffer_add(elf, best);
    return buffer_ok(elf, err);
}
