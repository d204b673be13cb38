#include "catalog/inputs.h"

#include "catalog/internal.h"

/* The user's layers, then the others, then NULL. Under the locks of both stacks. */
static const struct layer *layer_at(const struct catalog *catalog, size_t index)
{
    const struct vector *user = &catalog->user.layers, *system = &catalog->system.layers;
    if (index < user->count)
        return user->items[index];
    return index - user->count < system->count ? system->items[index - user->count] : NULL;
}

struct inputs inputs_survey(struct catalog *catalog, struct buffer *first)
{
    struct inputs inputs = {0};
    GUARD(&catalog->refresh_lock);
    lock_take(&catalog->write_lock);
    lock_take(&catalog->lock);
    const struct layer *layer;
    for (size_t i = 0; (layer = layer_at(catalog, i)); i++) {
        bool faulty = !layer->blank && (layer->problem || layer->skipped || layer->needs_scan);
        if (faulty && inputs.faulty++ == 0)
            buffer_add_text(first, layer->path);
        const struct row *row;
        LIST_FOREACH (row, &layer->rows, in_layer) {
            inputs.drafts += row_state(row) == ROW_DRAFT;
            inputs.plain += row_state(row) == ROW_PLAIN;
            inputs.rocfft += row_state(row) == ROW_ROCFFT;
        }
    }
    lock_release(&catalog->lock);
    lock_release(&catalog->write_lock);
    return inputs;
}

bool inputs_include(struct catalog *catalog, const struct stat *file)
{
    /* Not the catalog's lock, which is never held across I/O: these keep the layers as well. */
    GUARD(&catalog->refresh_lock);
    lock_take(&catalog->write_lock);
    bool found = false;
    const struct layer *layer;
    for (size_t i = 0; !found && (layer = layer_at(catalog, i)); i++) {
        struct stat status;
        found = stat(layer->real, &status) == 0 && status.st_dev == file->st_dev &&
                status.st_ino == file->st_ino;
    }
    lock_release(&catalog->write_lock);
    return found;
}

bool inputs_outranks(struct catalog *catalog, const struct row *a, const struct row *b)
{
    GUARD(&catalog->lock);
    return row_outranks(a, b);
}
