#include "catalog/aside.h"

bool aside_move(struct catalog *catalog, struct arch *arch, const struct vector *rows,
                struct error *err)
{
    (void)arch;
    AUTO(digest_set_free) struct digest_set ids = {0};
    for (size_t i = 0; i < rows->count; i++)
        digest_set_add(&ids, (uint64_t)((const struct row *)rows->items[i])->id);
    return catalog_set_aside(catalog, &ids, err);
}
