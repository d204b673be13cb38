/* What is wrong with one row, and what MIOpen would make of it. */
#include "kdb/verify/verify.h"

#include "catalog/private_key.h"
#include "object/object.h"
#include "store/sqlite/check.h"

static bool is_note(const struct store_key *key)
{
    return span_starts(key->args, PRIVATE_KEY_PREFIX);
}

static enum effect judge_object(struct span object, const char *arch, struct error *why)
{
    enum object_shape shape = object_shape(object);
    if (object.size == 0) {
        error_set(why, EIO, NULL, "its code object is empty");
        return EFFECT_MISSES;
    }
    if (shape == OBJECT_CUT)
        error_set(why, EIO, NULL, "its code object is cut off after %zu bytes", object.size);
    else if (shape == OBJECT_FOREIGN)
        error_set(why, EIO, NULL, "its bytes are not an AMDGPU code object");
    else if (arch[0] && !object_suits(object, arch))
        error_set(why, EIO, NULL, "its code object is built for %s, not %s",
                  object_gpu(object).text[0] ? object_gpu(object).text : "no GPU", arch);
    else
        return EFFECT_NONE;
    return EFFECT_LOADS;
}

/* For a row that cannot be read here, or only with a rejection. */
static bool judge_refusal(struct store *store, const struct store_key *key, struct fault *fault,
                          struct error *err)
{
    static const enum effect effects[] = {[VERDICT_THROWS] = EFFECT_THROWS,
                                          [VERDICT_LOADS] = EFFECT_LOADS,
                                          [VERDICT_MISSES] = EFFECT_MISSES};
    fault->effect = EFFECT_UNREADABLE;
    if (store_format(store) != STORE_MIOPEN || is_note(key))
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
            return judge_refusal(store, key, fault, err);
        *err = fault->why;
        /* A running MIOpen may have replaced the row since the scan. */
        return err->code == ESTALE && store_is_shared(store);
    }
    /* Drafts and plain files may hold anything. */
    if (is_note(key))
        return true;
    fault->lacks_hash = store_format(store) == STORE_MIOPEN && !blob.info.hashed;
    if (blob.rejection) {
        error_set(&fault->why, EIO, NULL, "%s", blob.rejection);
        fault->effect = EFFECT_THROWS;
    } else {
        fault->effect = judge_object(buffer_span(&object), arch, &fault->why);
    }
    return true;
}

void verify_row_path(const struct store *store, const struct store_key *key, const char *arch,
                     struct buffer *path)
{
    AUTO(private_key_fields_free) struct private_key_fields fields = {0};
    struct error ignored;
    if (is_note(key) && private_key_parse(key, &fields, &ignored)) {
        buffer_printf(path, "%s/", arch[0] ? arch : buffer_span(&fields.arch).data);
        buffer_add(path, buffer_span(&fields.path));
        return;
    }
    bool rocfft = store_format(store) == STORE_ROCFFT;
    AUTO_BUFFER struct buffer name = {0};
    buffer_add(&name, key->name);
    buffer_add_text(&name, rocfft ? ".o" : "");
    struct stem stem = stem_of(buffer_span(&name)), scratch;
    buffer_printf(path, "%s/%s/%s", arch[0] ? arch : "?",
                  rocfft ? "rocFFT" : naming_solver(stem.text, &scratch),
                  naming_file(stem.text, md5_of_args(arch, key->args), DIGEST_DIGITS).text);
    path->failed |= name.failed;
}
