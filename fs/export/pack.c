#include "export/pack.h"

#include "base/arena.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "catalog/live.h"
#include "export/export.h"

/* A prime above any count of rows, so its multiples visit each of them once, out of order. */
#define SAMPLE_STRIDE UINT64_C(2654435761)
#define SAMPLE_READS_MAX 8192

struct item {
    struct row *row;
    struct span name;
};

struct job {
    struct catalog *catalog;
    const struct packing *packing;
    struct packing_result *result;
    struct item *items;
    size_t count;
    struct arena names;
    struct pack_sample sample;
    uint64_t sampled, sampled_bytes;
    struct pack_writer *writer;
    struct progress progress;
};

struct outcome {
    struct sound sound;
    struct pack_object object;
};

static void job_free(struct job *job)
{
    pack_writer_close(job->writer);
    pack_sample_free(&job->sample);
    arena_free(&job->names);
    free(job->items);
}

static void outcome_free(void *result)
{
    struct outcome *outcome = result;
    sound_free(&outcome->sound);
    buffer_free(&outcome->object.frame);
}

static struct store_key key_of(const struct item *item)
{
    const struct args *args = item->row->entry->args;
    return (struct store_key){
        .arch = span_of(args->arch->name), .name = item->name, .args = args_text(args)};
}

static int by_key(const void *left, const void *right)
{
    struct store_key a = key_of(left), b = key_of(right);
    int order = span_compare(a.arch, b.arch);
    order = order ? order : span_compare(a.name, b.name);
    return order ? order : span_compare(a.args, b.args);
}

static bool list_items(struct job *job, const struct vector *rows, struct error *err)
{
    job->items = allocated(calloc(rows->count + 1, sizeof *job->items), err);
    if (!job->items)
        return false;
    struct span last = {"", 0};
    for (size_t i = 0; i < rows->count; i++) {
        AUTO_BUFFER struct buffer name = {0};
        if (!live_name(job->catalog, rows->items[i], &name, err))
            return false;
        if (!span_equal(last, buffer_span(&name))) {
            char *copy = arena_take(&job->names, name.size + 1, err);
            if (!copy)
                return false;
            last = (struct span){memcpy(copy, buffer_span(&name).data, name.size), name.size};
        }
        job->items[job->count++] = (struct item){rows->items[i], last};
    }
    qsort(job->items, job->count, sizeof *job->items, by_key);
    return true;
}

static bool read_for_sample(void *context, struct parallel_item *item, struct error *err)
{
    const struct job *job = context;
    struct sound *sound = &((struct outcome *)item->result)->sound;
    struct row *row = job->items[item->index * SAMPLE_STRIDE % job->count].row;
    bool read = sound_read(job->catalog, row, job->packing->salvage, sound, err);
    item->weight = sound->object.size + sound->blob.bytes.size;
    return read;
}

static bool add_to_sample(void *context, struct parallel_item *item, struct error *err)
{
    struct job *job = context;
    const struct sound *sound = &((struct outcome *)item->result)->sound;
    job->sampled++;
    job->sampled_bytes += sound->object.size;
    return !sound->found ||
           pack_sample_add(&job->sample, buffer_span(&sound->object), sound->blob.info.md5) ||
           refuse(err, ECANCELED);
}

static bool map_items(struct job *job, size_t count, parallel_step *work, parallel_step *collect,
                      struct error *err)
{
    return parallel_map(
        &(struct parallel_job){count, sizeof(struct outcome), job, work, collect, outcome_free},
        err);
}

static bool begin(struct job *job, const char *path, struct error *err)
{
    size_t reads = job->count < SAMPLE_READS_MAX ? job->count : SAMPLE_READS_MAX;
    if (!map_items(job, reads, read_for_sample, add_to_sample, err) && err->code != ECANCELED)
        return false;
    struct pack_plan plan = {
        .sample = &job->sample,
        .bytes = job->sampled ? job->sampled_bytes / job->sampled * job->count : 0,
        .level = job->packing->level,
        .rights = job->packing->rights,
    };
    job->writer = pack_begin(path, &plan, err);
    pack_sample_free(&job->sample);
    return job->writer != NULL;
}

static bool compress_item(void *context, struct parallel_item *item, struct error *err)
{
    const struct job *job = context;
    struct outcome *outcome = item->result;
    struct sound *sound = &outcome->sound;
    if (!sound_read(job->catalog, job->items[item->index].row, job->packing->salvage, sound, err))
        return false;
    blob_free(&sound->blob);
    if (sound->found && !pack_compress(job->writer, item->worker, buffer_span(&sound->object),
                                       sound->blob.info.md5, &outcome->object, err))
        return false;
    buffer_free(&sound->object);
    item->weight = outcome->object.frame.capacity;
    return true;
}

static bool add_item(void *context, struct parallel_item *item, struct error *err)
{
    struct job *job = context;
    const struct outcome *outcome = item->result;
    struct store_key key = key_of(&job->items[item->index]);
    job->result->damaged += sound_report(&outcome->sound);
    job->result->kernels += outcome->sound.found;
    if (job->packing->show_progress)
        progress_advance(&job->progress, 1);
    return !outcome->sound.found || pack_add(job->writer, &key, &outcome->object, err);
}

bool packing_write(struct catalog *catalog, const struct vector *rows, const char *path,
                   const struct packing *packing, struct packing_result *result, struct error *err)
{
    AUTO(job_free) struct job job = {.catalog = catalog, .packing = packing, .result = result};
    *result = (struct packing_result){0};
    if (packing->show_progress)
        progress_begin(&job.progress, "packing", rows->count);
    bool written = list_items(&job, rows, err) && begin(&job, path, err) &&
                   map_items(&job, job.count, compress_item, add_item, err) &&
                   (result->kernels || fail_at(err, ENODATA, path, "there is no kernel to pack")) &&
                   pack_finish(job.writer, err);
    if (packing->show_progress)
        progress_end(&job.progress);
    return written;
}
