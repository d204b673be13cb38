#include "object/replacement.h"

#include "object/metadata.h"

static bool can_load(const struct metadata *metadata, struct error *err)
{
    if (!metadata->linked)
        return fail(err, ENOEXEC,
                    "it is not linked" REMEDY "link it with 'ld.lld -shared', or use 'kdb asm'");
    for (size_t i = 0; metadata->has_sections && i < metadata->entry_points.count; i++) {
        const struct entry_point *point = metadata->entry_points.items[i];
        if (!point->has_descriptor)
            return fail(err, ENOEXEC,
                        "its entry point %.200s has no kernel descriptor" REMEDY
                        "give it an .amdhsa_kernel block, and make it .globl",
                        point->name);
    }
    if (!metadata->entry_points.count)
        return fail(err, ENOEXEC,
                    "it has no kernel descriptor" REMEDY "give it an .amdhsa_kernel block");
    return metadata->has_note ||
           fail(err, ENOEXEC, "it has no metadata" REMEDY "give it an .amdgpu_metadata block");
}

/* The kernel beneath may have such a conflict itself, so only a new one is a mistake. */
static bool adds_no_conflict(const struct entry_point *point, const struct entry_point *old,
                             struct error *err)
{
    static const struct {
        const char *reason, *remedy;
    } words[CONFLICTS] = {
        [CONFLICT_NAME] = {"has another .name or .symbol in the metadata",
                           "the symbol is the name, with " DESCRIPTOR_SUFFIX " after it"},
        [CONFLICT_LDS] = {"has two sizes of LDS", "change group_segment_fixed_size in both places"},
        [CONFLICT_SCRATCH] = {"has two sizes of scratch",
                              "change private_segment_fixed_size in both places"},
        [CONFLICT_VGPRS] = {"counts more VGPRs than its descriptor allocates",
                            "change .amdhsa_next_free_vgpr and .vgpr_count together"},
        [CONFLICT_TOO_LARGE] = {"needs more LDS or registers than the GPU has",
                                "'kdb info' shows which"}};
    for (size_t i = 0; i < CONFLICTS; i++)
        if (point->conflicts[i] && !old->conflicts[i])
            return fail(err, ENOEXEC, "its entry point %.200s %s" REMEDY "%s", point->name,
                        words[i].reason, words[i].remedy);
    return true;
}

/* `points` are sorted. */
static bool can_stand_for(const struct vector *points, const struct entry_point *old,
                          struct error *err)
{
    size_t index = vector_lower_bound(points, old, entry_point_order);
    const struct entry_point *point = index < points->count ? points->items[index] : NULL;
    if (!point || entry_point_order(point, old) != 0)
        return fail(err, ENOEXEC, "it lacks the entry point %.200s of the kernel beneath",
                    old->name);
    const struct signature *now = &point->signature, *before = &old->signature;
    if (!now->known || !before->known || now->digest == before->digest)
        return adds_no_conflict(point, old, err);
    if (now->count == before->count)
        return fail(err, ENOEXEC, "it changes the offset, size or kind of the arguments of %.200s",
                    old->name);
    return fail(err, ENOEXEC, "it changes the arguments of %.200s, from %u to %u", old->name,
                before->count, now->count);
}

bool replacement_check(struct span object, struct span beneath, const char *arch, struct error *err)
{
    struct gpu_name gpu = {0};
    enum flaw flaw = arch ? object_flaw(object, arch, &gpu) : FLAW_NONE;
    arch = arch ? arch : "";
    if (flaw == FLAW_OTHER_ARCH)
        return fail(err, ENOEXEC, "it is built for %s, not %s",
                    gpu.text[0] ? gpu.text : "another GPU", arch);
    AUTO_METADATA struct metadata old = {0}, new = {0};
    bool replaces_code = beneath.data && metadata_read(beneath, arch, &old, err);
    if (flaw != FLAW_NONE && !replaces_code)
        return true;
    if (!metadata_read(object, arch, &new, err)) {
        err->code = err->code == ENOMEM ? ENOMEM : ENOEXEC;
        return false;
    }
    if (!can_load(&new, err))
        return false;
    vector_sort(&new.entry_points, entry_point_order);
    for (size_t i = 0; replaces_code && i < old.entry_points.count; i++)
        if (!can_stand_for(&new.entry_points, old.entry_points.items[i], err))
            return false;
    return true;
}
