#include "catalog/attribute.h"

#include "catalog/content.h"

#include <linux/limits.h>

static bool get_md5(struct catalog *catalog, struct row *row, struct buffer *value,
                    struct error *err)
{
    struct md5 md5 = row->info.md5;
    if (!row->info.hashed) {
        struct content *content = row_load(catalog, row, err);
        if (!content)
            return false;
        md5 = md5_of(content_bytes(content));
        content_release(catalog, content, true);
    }
    buffer_add_text(value, md5_format(md5).text);
    return true;
}

static bool get_codec(struct catalog *catalog, struct row *row, struct buffer *value,
                      struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (!row_fetch(catalog, row, &blob, NULL, err))
        return false;
    buffer_add_text(value, codec_name(blob.codec));
    return true;
}

static const char *const attribute_names[ATTRIBUTES] = {
    ATTRIBUTE_PREFIX "name",  ATTRIBUTE_PREFIX "args",  ATTRIBUTE_PREFIX "md5",
    ATTRIBUTE_PREFIX "store", ATTRIBUTE_PREFIX "codec", ATTRIBUTE_PREFIX "state",
};

const char *attribute_name(enum attribute attribute)
{
    return attribute_names[attribute];
}

enum attribute attribute_named(const char *name)
{
    enum attribute attribute = ATTRIBUTE_NAME;
    while (attribute < ATTRIBUTES && strcmp(name, attribute_names[attribute]) != 0)
        attribute++;
    return attribute;
}

/* A value that is too long to be read does not exist, or `cp -a` and `getfattr -d` would fail. */
bool attribute_exists(struct catalog *catalog, const struct attributed *file,
                      enum attribute attribute)
{
    GUARD(catalog_lock(catalog));
    const struct row *row = file->row;
    switch (attribute) {
    case ATTRIBUTE_NAME:
        return file->name.data && file->name.size <= XATTR_SIZE_MAX;
    case ATTRIBUTE_ARGS:
        return file->args.data && file->args.size <= XATTR_SIZE_MAX;
    case ATTRIBUTE_MD5:
    case ATTRIBUTE_CODEC:
        return row && !row->damaged;
    case ATTRIBUTE_STORE:
        return row != NULL;
    default:
        return attribute == ATTRIBUTE_STATE;
    }
}

bool attribute_get(struct catalog *catalog, const struct attributed *file, enum attribute attribute,
                   struct buffer *value, struct error *err)
{
    struct row *row = file->row;
    if (attribute == ATTRIBUTE_MD5 || attribute == ATTRIBUTE_CODEC)
        return (attribute == ATTRIBUTE_MD5 ? get_md5 : get_codec)(catalog, row, value, err);
    if (attribute == ATTRIBUTE_NAME || attribute == ATTRIBUTE_ARGS)
        buffer_add(value, attribute == ATTRIBUTE_NAME ? file->name : file->args);
    else
        buffer_add_text(value, attribute == ATTRIBUTE_STORE ? row_store_path(row)
                                                            : row_state_name(file->state));
    return true;
}
