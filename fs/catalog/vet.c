#include "catalog/vet.h"

#include "base/log.h"
#include "catalog/content.h"
#include "catalog/internal.h"
#include "object/replacement.h"

/* Two objects are in memory at once. */
#define VETTED_MAX (32 * MIB)

/* Takes the reference to `row`, which may be NULL. */
static struct content *load(struct catalog *catalog, struct row *row)
{
    STORE_NO_WAIT;
    struct content *content = row ? row_load_ahead(catalog, row, VETTED_MAX) : NULL;
    GUARD(&catalog->lock);
    row_unref(catalog, row);
    return content;
}

struct vetting vetting_begin(struct catalog *catalog, struct entry *entry)
{
    lock_take(&catalog->lock);
    struct row *row = row_ref(entry_original_row(entry));
    lock_release(&catalog->lock);
    return (struct vetting){catalog, entry, load(catalog, row)};
}

void vetting_free(struct vetting *vetting)
{
    content_release(vetting->catalog, vetting->original, true);
    GUARD(&vetting->catalog->lock);
    entry_unref(vetting->catalog, vetting->entry);
}

void vetting_report(const struct vetting *vetting)
{
    if (!vetting->original)
        return;
    struct catalog *catalog = vetting->catalog;
    const struct entry *entry = vetting->entry;
    lock_take(&catalog->lock);
    struct row *row = entry->rows && !entry->rows->private_key ? row_ref(entry->rows) : NULL;
    lock_release(&catalog->lock);
    struct content *content = load(catalog, row);
    const char *arch = entry_arch(entry)->name;
    struct error err;
    /* The transaction has warned of a flaw. */
    if (content && object_flaw(content_bytes(content), arch, &(struct gpu_name){0}) == FLAW_NONE &&
        !replacement_check(content_bytes(content), content_bytes(vetting->original), arch, &err) &&
        err.code == ENOEXEC)
        log_warning("%s/%s/%s: %s; it is live as asked, and MIOpen will fail with it", arch,
                    entry->parent->name, entry->name, err.reason);
    content_release(catalog, content, false);
}
