#include "catalog/internal.h"

#include "base/stem.h"

#include <stdio.h>

static struct span digest_bytes(const struct args *args)
{
    return (struct span){(const char *)args->md5.bytes, args->digits / 2U};
}

static unsigned long hash_args(const void *item, unsigned long seed)
{
    const struct args *args = item;
    return table_hash(digest_bytes(args), seed ^ (uintptr_t)args->arch);
}

static bool equal_args(const void *a, const void *b)
{
    return ((const struct args *)a)->arch == ((const struct args *)b)->arch &&
           span_equal(digest_bytes(a), digest_bytes(b));
}

static unsigned long hash_name(const void *item, unsigned long seed)
{
    return table_hash(span_of(((const struct kernel_name *)item)->stem), seed);
}

static bool equal_names(const void *a, const void *b)
{
    return strcmp(((const struct kernel_name *)a)->stem, ((const struct kernel_name *)b)->stem) ==
           0;
}

bool keys_init(struct catalog *catalog, struct error *err)
{
    return table_init(&catalog->args, hash_args, equal_args, err) &&
           table_init(&catalog->names, hash_name, equal_names, err);
}

static void free_args(void *item)
{
    serial_list_free(&((struct args *)item)->entries);
}

void keys_free(struct catalog *catalog)
{
    table_free(&catalog->args, free_args);
    table_free(&catalog->names, NULL);
    arena_free(&catalog->keys);
    for (size_t i = 0; i < catalog->archs.count; i++)
        serial_list_free(&((struct arch *)catalog->archs.items[i])->args);
    vector_free_items(&catalog->archs);
}

struct arch *keys_arch(struct catalog *catalog, const char *name, struct error *err)
{
    struct entry *entry = entry_find(catalog, catalog->root, name);
    if (entry)
        return entry->folder->arch;
    struct arch *arch = calloc(1, sizeof *arch);
    if (!vector_adopt(&catalog->archs, arch, err))
        return NULL;
    snprintf(arch->name, sizeof arch->name, "%s", name);
    arch->entry = entry_make_arch(catalog, arch, err);
    if (arch->entry)
        return arch;
    free(catalog->archs.items[--catalog->archs.count]);
    return NULL;
}

static struct args *find_args(struct catalog *catalog, struct arch *arch, struct md5 md5,
                              uint8_t digits)
{
    return table_find(&catalog->args, &(struct args){.arch = arch, .md5 = md5, .digits = digits});
}

static struct args *make_args(struct catalog *catalog, struct arch *arch, struct md5 md5,
                              uint8_t digits, struct error *err)
{
    struct args *found = find_args(catalog, arch, md5, digits);
    if (found)
        return found;
    struct args *args = arena_take(&catalog->keys, sizeof *args, err);
    if (!args)
        return NULL;
    *args = (struct args){catalog->next_serial++, arch, .md5 = md5, .digits = digits};
    if (!serial_list_add(&arch->args, args, err))
        return NULL;
    if (table_add(&catalog->args, args, err))
        return args;
    serial_list_remove(&arch->args, args);
    return NULL;
}

struct args *keys_learn_digest(struct catalog *catalog, struct arch *arch, struct span digest,
                               struct error *err)
{
    struct md5 md5;
    md5_parse(digest, &md5);
    if (digest.size == DIGEST_DIGITS)
        return make_args(catalog, arch, md5, DIGEST_DIGITS, err);
    refuse(err, ENOENT);
    return find_args(catalog, arch, md5, MD5_DIGITS);
}

struct args *keys_find_md5(struct catalog *catalog, struct arch *arch, struct md5 md5)
{
    struct args *args = find_args(catalog, arch, md5, DIGEST_DIGITS);
    return args && args->has_md5 && md5_equal(args->md5, md5)
               ? args
               : find_args(catalog, arch, md5, MD5_DIGITS);
}

struct args *keys_learn_md5(struct catalog *catalog, struct arch *arch, struct md5 md5,
                            struct error *err)
{
    struct args *args = make_args(catalog, arch, md5, DIGEST_DIGITS, err);
    if (args && args->has_md5 && !md5_equal(args->md5, md5))
        args = make_args(catalog, arch, md5, MD5_DIGITS, err);
    if (args && !args->has_md5) {
        args->md5 = md5;
        args->has_md5 = true;
    }
    return args;
}

struct args *keys_learn_args(struct catalog *catalog, struct arch *arch, struct span text,
                             struct md5 md5, struct error *err)
{
    struct args *args = keys_learn_md5(catalog, arch, md5, err);
    if (!args)
        return NULL;
    if (args->text && !span_equal(args_text(args), text))
        return fail_null(err, EINVAL, "two different args have the md5 %s", md5_format(md5).text);
    if (args->text)
        return args;
    args->text = arena_take(&catalog->keys, text.size + 1, err);
    if (!args->text)
        return NULL;
    *(char *)mempcpy(args->text, text.data, text.size) = '\0';
    args->size = (uint32_t)text.size;
    return args;
}

const struct kernel_name *keys_find_name(struct catalog *catalog, struct span stem)
{
    struct stem text = {0};
    memcpy(text.text, stem.data, span_head(stem, STEM_MAX).size);
    return table_find(&catalog->names, &(struct kernel_name){.stem = text.text});
}

const struct kernel_name *keys_learn_name(struct catalog *catalog, struct span name,
                                          struct error *err)
{
    struct stem stem = stem_of(name);
    const struct kernel_name *found = keys_find_name(catalog, span_of(stem.text));
    if (found)
        return found;
    size_t stem_size = strlen(stem.text) + 1;
    struct kernel_name *known =
        arena_take(&catalog->keys, sizeof *known + stem_size + name.size, err);
    if (!known)
        return NULL;
    char *strings = (char *)(known + 1);
    known->stem = memcpy(strings, stem.text, stem_size);
    known->text = (struct span){memcpy(strings + stem_size, name.data, name.size), name.size};
    return table_add(&catalog->names, known, err) ? known : NULL;
}
