/* Checks rows on all cores, and gives each a blob that MIOpen reads. */
#include "base/parallel.h"
#include "export/export.h"
#include "export/miopen.h"
#include "store/sqlite/writer.h"

struct job {
    struct merging *merging;
    struct catalog *catalog;
    const struct vector *rows;
    struct export *export;
    size_t added;
};

static void release(void *result)
{
    sound_free(result);
}

static bool convert(struct sound *sound, bool raw, struct error *err)
{
    struct blob *blob = &sound->blob;
    /* A size of 0 means raw to MIOpen, so an empty object cannot stay compressed. */
    if (raw || sound->object.size == 0) {
        blob_free(blob);
        blob->bytes = sound->object;
        blob->codec = CODEC_RAW;
        sound->object = (struct buffer){0};
    } else if (blob->codec != CODEC_BZIP2) {
        blob_free(blob);
        return blob_encode(&sound->object, blob, err);
    }
    buffer_free(&sound->object);
    return true;
}

static bool read_row(void *context, struct parallel_item *item, struct error *err)
{
    const struct job *job = context;
    struct sound *sound = item->result;
    bool read = sound_read(job->catalog, job->rows->items[item->index], job->merging->salvage,
                           sound, err) &&
                (!sound->found || convert(sound, job->merging->raw, err));
    item->weight = sound->blob.bytes.capacity;
    return read;
}

static bool add_row(void *context, struct parallel_item *item, struct error *err)
{
    struct job *job = context;
    const struct sound *sound = item->result;
    const struct row *row = job->rows->items[item->index];
    job->merging->damaged += sound_report(sound);
    progress_advance(&job->merging->progress, 1);
    if (!sound->found)
        return true;
    struct span stored = args_text(row->entry->args);
    struct span args = job->merging->bare_mcpu ? merge_bare_args(stored) : stored;
    job->merging->rewritten += args.size != stored.size;
    job->added++;
    AUTO_BUFFER struct buffer name = {0};
    return live_name(job->catalog, row, &name, err) &&
           export_add(job->export, buffer_span(&name), args, &sound->blob, err);
}

bool merge_rows(struct merging *merging, const struct live_rows *rows, struct export *export,
                size_t *kernels, struct error *err)
{
    AUTO(vector_free) struct vector order = {0};
    if (merging->bare_mcpu && !merge_order(rows, &order, err))
        return false;
    struct job job = {merging, rows->catalog, merging->bare_mcpu ? &order : &rows->rows, export, 0};
    const struct parallel_job map = {job.rows->count, sizeof(struct sound), &job, read_row, add_row,
                                     release};
    if (!parallel_map(&map, err) || !export_count(export, kernels, err))
        return false;
    merging->displaced += job.added - *kernels;
    return true;
}
