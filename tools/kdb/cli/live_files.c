#include "kdb/cli/live_files.h"

static struct row *live_row(struct row *row)
{
    while (row && row_state(row) != ROW_LIVE && row_state(row) != ROW_ROCFFT)
        row = row->next;
    return row;
}

bool live_files_open(struct files *files, const char *source, struct error *err)
{
    if (!files_open(files, source, err))
        return false;
    GUARD(catalog_lock(files->catalog));
    size_t kept = 0;
    for (size_t i = 0; i < files->list.count; i++) {
        struct tree_file *file = files->list.items[i];
        struct row *live = row_ref(live_row(file->row));
        row_unref(files->catalog, file->row);
        file->row = live;
        if (live && live->private_key) {
            file->name = live->private_key->name;
            file->args = live->private_key->args;
        }
        if (live)
            files->list.items[kept++] = file;
    }
    files->list.count = kept;
    return true;
}
