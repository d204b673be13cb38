#include "kdb/verify/store.h"

#include "base/arena.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/progress.h"
#include "catalog/query.h"
#include "object/object.h"
#include "object/replacement.h"
#include "source/folder.h"
#include "store/formats/miopen_check.h"

struct inspection {
    const struct source_file *file;
    struct report *report;
    struct store *store;
    struct target target; /* its arch is empty if unknown, or if each row has its own */
    struct arena arena;
    struct vector keys; /* `struct store_key`, in the arena, each part followed by a NUL */
    struct progress progress;
    bool has_kernels, damaged, lacks_hashes;
};

/* A row's fault, if `effect` is not EFFECT_NONE. */
struct fault {
    enum effect effect;
    bool lacks_hash; /* it is in a kern_db table from before MIOpen kept checksums */
    struct error why;
};

static void inspection_free(struct inspection *inspection)
{
    store_close(inspection->store);
    vector_free(&inspection->keys);
    arena_free(&inspection->arena);
}

static const char *arch_of(const struct inspection *inspection, const struct store_key *key)
{
    return !key->arch.data                                          ? inspection->target.arch
           : target_is_arch(key->arch) || gpu_is_generic(key->arch) ? key->arch.data
                                                                    : "";
}

/* `key` is NULL for a fault of the whole store. */
static bool add(const struct inspection *inspection, const struct store_key *key,
                enum effect effect, struct error why, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    if (key)
        key_path(inspection->store, key, arch_of(inspection, key), false, &path);
    if (why.code == ENOMEM || path.failed)
        return fail_memory(err);
    if (!error_has_reason(&why))
        error_set(&why, why.code, NULL, "it changed while it was being read" REMEDY "try again");
    /* The first file that an error names is the store, which the finding names itself. */
    *(why.context[0] ? why.context : why.path) = '\0';
    struct message cause = error_message(&why);
    report_add(inspection->report, (struct finding){effect, inspection->file->path, cause.text,
                                                    path.data, .id = key ? key->id : 0});
    return true;
}

static bool copy_span(struct arena *arena, struct span *span, struct error *err)
{
    if (!span->data)
        return true;
    char *copy = arena_take(arena, span->size + 1, err);
    if (!copy)
        return false;
    memcpy(copy, span->data, span->size);
    copy[span->size] = '\0';
    span->data = copy;
    return true;
}

static bool collect_key(void *context, const struct store_key *key, const struct object_info *info,
                        struct error *err)
{
    (void)info;
    struct inspection *inspection = context;
    struct arena *arena = &inspection->arena;
    struct store_key *copy = arena_take(arena, sizeof *copy, err);
    if (!copy)
        return false;
    *copy = *key;
    inspection->has_kernels |= !key_is_private(key->args);
    return copy_span(arena, &copy->name, err) && copy_span(arena, &copy->args, err) &&
           copy_span(arena, &copy->arch, err) && copy_span(arena, &copy->directory, err) &&
           vector_add(&inspection->keys, copy, err);
}

static int by_id(const void *left, const void *right)
{
    const struct store_key *a = left, *b = right;
    int order = (a->id > b->id) - (a->id < b->id);
    order = order ? order : span_compare(a->name, b->name);
    return order ? order : span_compare(a->args, b->args);
}

/* In the file's order, and once each: a scan that meets damage visits some keys twice. */
static void order_keys(struct vector *keys)
{
    vector_sort(keys, by_id);
    size_t kept = 0;
    for (size_t i = 0; i < keys->count; i++)
        if (kept == 0 || by_id(keys->items[kept - 1], keys->items[i]) != 0)
            keys->items[kept++] = keys->items[i];
    keys->count = kept;
}

static bool add_damage(void *context, struct span line, struct error *err)
{
    struct inspection *inspection = context;
    struct error why;
    error_set(&why, EIO, NULL, "%.*s", SPAN_BRIEF(line));
    inspection->damaged = true;
    return add(inspection, NULL, EFFECT_DAMAGED, why, err);
}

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

/* On any thread. */
static bool check_row(void *context, struct parallel_item *item, struct error *err)
{
    const struct inspection *inspection = context;
    struct store *store = inspection->store;
    const struct store_key *key = inspection->keys.items[item->index];
    struct fault *fault = item->result;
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
        fault->effect = judge_object(buffer_span(&object), arch_of(inspection, key), &fault->why);
    }
    if (fault->effect == EFFECT_NONE && folder_is_user_database(inspection->file->path) &&
        !replacement_check(buffer_span(&object), (struct span){0}, NULL, &fault->why))
        fault->effect = EFFECT_LOADS;
    return true;
}

static bool collect_row(void *context, struct parallel_item *item, struct error *err)
{
    struct inspection *inspection = context;
    const struct store_key *key = inspection->keys.items[item->index];
    const struct fault *fault = item->result;
    progress_advance(&inspection->progress, 1);
    inspection->report->rows++;
    inspection->lacks_hashes |= fault->lacks_hash;
    return fault->effect == EFFECT_NONE || add(inspection, key, fault->effect, fault->why, err);
}

static bool check_contents(struct inspection *inspection, struct error *err)
{
    struct parallel_job job = {.count = inspection->keys.count,
                               .result_size = sizeof(struct fault),
                               .context = inspection,
                               .work = check_row,
                               .collect = collect_row};
    struct error why;
    progress_begin(&inspection->progress, path_base(inspection->file->path), job.count);
    bool checked = store_check_integrity(inspection->store, add_damage, inspection, &why) &&
                   parallel_map(&job, &why);
    progress_end(&inspection->progress);
    if (!checked)
        return add(inspection, NULL, EFFECT_UNUSABLE, why, err);
    error_set(&why, EINVAL, NULL,
              "its kern_db table is from early 2020, and has no kernel_hash" REMEDY
              "'kdb merge' writes it in today's schema");
    return !inspection->lacks_hashes || add(inspection, NULL, EFFECT_THROWS, why, err);
}

bool verify_store(const struct source_file *file, struct report *report, struct error *err)
{
    AUTO(inspection_free) struct inspection inspection = {.file = file, .report = report};
    struct error why, why_partial;
    report->stores++;
    struct store *store = inspection.store = source_open_store(file, &why);
    /* MIOpen fills an empty user database. */
    if (!store)
        return (why.cause == CAUSE_EMPTY && folder_is_user_database(file->path)) ||
               add(&inspection, NULL, EFFECT_UNUSABLE, why, err);

    bool whole = store_scan(store, collect_key, &inspection, &why_partial);
    if (!whole && why_partial.cause != CAUSE_DAMAGED)
        return add(&inspection, NULL, EFFECT_UNUSABLE, why_partial, err);
    order_keys(&inspection.keys);
    if (store_traits(store)->one_arch &&
        !target_of_store(store, file->path, &inspection.target, &why)) {
        inspection.target = (struct target){0};
        if (inspection.has_kernels && !add(&inspection, NULL, EFFECT_UNUSABLE, why, err))
            return false;
    }
    return check_contents(&inspection, err) &&
           (whole || inspection.damaged ||
            add(&inspection, NULL, EFFECT_DAMAGED, why_partial, err));
}
