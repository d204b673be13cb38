#include "kdb/verify/row.h"

#include "catalog/query.h"
#include "object/object.h"
#include "store/sqlite/check.h"

static enum effect judge_object(struct span object, const char *arch, struct error *why)
{
    struct gpu_name gpu = {0};
    enum flaw flaw = object_flaw(object, arch, &gpu);
    if (object.size == 0)
        error_set(why, EIO, NULL, "its code object is empty");
    else if (flaw == FLAW_CUT)
        error_set(why, EIO, NULL, "its code object is cut off after %zu bytes", object.size);
    else if (flaw == FLAW_NOT_CODE)
        error_set(why, EIO, NULL, "its bytes are not an AMDGPU code object");
    else if (flaw == FLAW_OTHER_ARCH && arch[0])
        error_set(why, EIO, NULL, "its code object is built for %s, not %s",
                  gpu.text[0] ? gpu.text : "no GPU", arch);
    else
        return EFFECT_NONE;
    return object.size ? EFFECT_LOADS : EFFECT_MISSES;
}

/* For a row that kdbfs cannot read. MIOpen forgives some of those. */
static bool judge_unreadable(struct store *store, const struct store_key *key, struct fault *fault,
                             struct error *err)
{
    static const enum effect effects[] = {[VERDICT_THROWS] = EFFECT_THROWS,
                                          [VERDICT_LOADS] = EFFECT_LOADS,
                                          [VERDICT_MISSES] = EFFECT_MISSES};
    fault->effect = EFFECT_UNREADABLE;
    if (!store_traits(store)->loadable || key_is_private(key->args))
        return true;
    enum verdict verdict;
    if (!check_as_miopen(store, key->id, &verdict, err))
        return false;
    fault->effect = effects[verdict];
    if (verdict == VERDICT_LOADS)
        error_remedy(&fault->why, "kdbfs cannot read it");
    return true;
}

bool verify_row(struct store *store, const struct store_key *key, const char *arch,
                struct fault *fault, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    if (!store_fetch(store, key, &blob, &fault->why) ||
        !store_decode(store, &blob, &object, &fault->why)) {
        if (fault->why.code == EIO)
            return judge_unreadable(store, key, fault, err);
        *err = fault->why;
        /* A running MIOpen may have replaced the row since the scan. */
        return err->code == ESTALE && store_is_shared(store);
    }
    /* Drafts and plain files may hold anything. */
    if (key_is_private(key->args))
        return true;
    fault->lacks_hash = store_traits(store)->loadable && !blob.info.hashed;
    if (blob.rejection) {
        error_set(&fault->why, EIO, NULL, "%s", blob.rejection);
        fault->effect = EFFECT_THROWS;
    } else {
        fault->effect = judge_object(buffer_span(&object), arch, &fault->why);
    }
    return true;
}
