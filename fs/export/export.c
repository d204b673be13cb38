#include "export/export.h"

#include "base/log.h"
#include "base/parallel.h"

struct export_job {
    struct exporter *exporter;
    const struct vector *kernels;
    const struct export_format *format;
    void *context;
};

static bool may_leave_out(enum export_policy policy, const struct error *err)
{
    if (policy == EXPORT_READABLE)
        return err->code != ENOMEM;
    return policy != EXPORT_ALL &&
           (err->code == EIO || (policy == EXPORT_INTACT && err->code == ESTALE));
}

static struct kernel *first_live(const struct kernels *kernels)
{
    for (size_t i = 0; i < kernels->list.count; i++)
        if (kernel_state(kernels->list.items[i]) == ROW_LIVE)
            return kernels->list.items[i];
    return NULL;
}

static bool load(const struct export_job *job, struct kernel *kernel, struct export_item *item,
                 struct error *err)
{
    const struct exporter *exporter = job->exporter;
    item->found = job->format->for_miopen
                      ? kernel_load_fitting(exporter->catalog, kernel, &item->loaded, err)
                      : kernel_load(exporter->catalog, kernel, &item->loaded, err);
    if (!item->found && err->code == ENOEXEC)
        return true;
    if (item->found || !may_leave_out(exporter->policy, err))
        return item->found;
    const struct message why = error_message(err);
    AUTO_KERNELS struct kernels beneath = {0};
    if (exporter->policy == EXPORT_SALVAGE &&
        !query_beneath(exporter->catalog, kernel, &beneath, err))
        return false;
    struct kernel *next = first_live(&beneath);
    /* Salvage can list one row twice, and it is lost only if both fail. */
    struct kernel_origin origin = kernel_origin(kernel);
    if (!next || kernel_origin(next).store != origin.store || origin.id < STORE_CARVED_ID)
        buffer_add(&item->losses, (struct span){why.text, strlen(why.text) + 1});
    return (!next || load(job, next, item, err)) && buffer_ok(&item->losses, err);
}

static bool read_item(void *context, struct parallel_item *slot, struct error *err)
{
    const struct export_job *job = context;
    struct export_item *item = slot->result;
    struct blob *blob = &item->loaded.blob;
    item->kernel = job->kernels->items[slot->index];
    item->worker = slot->worker;
    if (!load(job, item->kernel, item, err))
        return false;
    if (item->found && !blob->info.hashed) {
        blob->info.md5 = md5_of(buffer_span(&item->loaded.object));
        blob->info.hashed = true;
    }
    bool encoded =
        !item->found || !job->format->encode || job->format->encode(job->context, item, err);
    slot->weight = blob->bytes.capacity + item->loaded.object.capacity;
    return encoded;
}

void export_leave_out(struct exporter *exporter, const char *message, const char *outcome)
{
    exporter->left_out++;
    progress_erase(&exporter->progress);
    if (!exporter->quiet)
        log_warning("%s%s", message, outcome);
}

static bool write_item(void *context, struct parallel_item *slot, struct error *err)
{
    const struct export_job *job = context;
    const struct export_item *item = slot->result;
    struct exporter *exporter = job->exporter;
    const char *outcome = item->found ? "; took the row beneath it" : "; left out";
    for (struct span rest = buffer_span(&item->losses); rest.size;)
        export_leave_out(exporter, span_split(&rest, '\0').data,
                         exporter->policy == EXPORT_SALVAGE ? outcome : "");
    progress_advance(&exporter->progress, 1);
    exporter->written += item->found;
    AUTO_BUFFER struct buffer name = {0};
    struct store_key key;
    return !item->found || !job->format->write ||
           (kernel_key(exporter->catalog, item->kernel, &key, &name, err) &&
            job->format->write(job->context, item, &key, err));
}

static void free_item(void *result)
{
    struct export_item *item = result;
    loaded_kernel_free(&item->loaded);
    buffer_free(&item->losses);
}

bool export_each(struct exporter *exporter, const struct vector *kernels,
                 const struct export_format *format, void *context, struct error *err)
{
    struct export_job job = {exporter, kernels, format, context};
    return parallel_map(&(struct parallel_job){kernels->count, format->item_size, &job, read_item,
                                               write_item, free_item},
                        err);
}
