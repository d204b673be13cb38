#include "export/export.h"

#include "base/log.h"
#include "catalog/content.h"
#include "catalog/internal.h"

static bool read_checked(struct catalog *catalog, struct row *row, struct sound *sound,
                         struct error *err)
{
    struct object_info *info = &sound->blob.info;
    sound->found = row_fetch_object(catalog, row, &sound->blob, &sound->object, err);
    if (sound->found && !info->hashed) {
        info->md5 = md5_of(buffer_span(&sound->object));
        info->hashed = true;
    }
    if (sound->found)
        return true;
    blob_free(&sound->blob);
    buffer_free(&sound->object);
    if (!error_has_reason(err))
        error_set(err, err->code, row->layer->path,
                  "it changed while it was being read" REMEDY "try again");
    AUTO_BUFFER struct buffer path = {0};
    entry_path(row->entry, &path);
    error_prefix(err, "%s", path.failed ? row->entry->name : path.data);
    return false;
}

/* The live row that `row` hides, with a reference, or NULL. */
static struct row *row_beneath(struct catalog *catalog, const struct row *row)
{
    GUARD(&catalog->lock);
    struct row *next = row->next;
    while (next && next->private_key)
        next = next->next;
    return row_ref(next);
}

bool sound_read(struct catalog *catalog, struct row *row, bool salvage, struct sound *sound,
                struct error *err)
{
    if (read_checked(catalog, row, sound, err))
        return true;
    if (!salvage || err->code != EIO)
        return false;
    struct row *next = row_beneath(catalog, row);
    /* Salvage can list one row twice, and it is lost only if both fail. */
    if (!next || next->layer != row->layer || row->id < STORE_CARVED_ID)
        buffer_add(&sound->losses,
                   (struct span){error_message(err).text, strlen(error_message(err).text) + 1});
    bool read = !next || sound_read(catalog, next, salvage, sound, err);
    GUARD(&catalog->lock);
    row_unref(catalog, next);
    return read && buffer_ok(&sound->losses, err);
}

size_t sound_report(const struct sound *sound)
{
    size_t count = 0;
    for (struct span rest = buffer_span(&sound->losses); rest.size; count++)
        log_warning("%s; %s", span_split(&rest, '\0').data,
                    sound->found ? "took the row beneath it" : "left out");
    return count;
}

void sound_free(struct sound *sound)
{
    blob_free(&sound->blob);
    buffer_free(&sound->object);
    buffer_free(&sound->losses);
}
