#include "catalog/internal.h"

#include "base/stem.h"

/*
 * Unused keys are remembered up to this size, because `install`, `mv` and linkers unlink a kernel
 * and then write its path again, and its args decide whether the new file goes live.
 */
#define UNUSED_MAX (4 * MIB)

/* Precedes counted args or a counted name in memory, so that those from the arena pay nothing. */
struct key_count {
    TAILQ_ENTRY(key_count) in_unused;
    struct catalog *catalog;
    size_t references, bytes;
    bool is_name;
};

static struct key_count *count_of(const void *key)
{
    return (struct key_count *)key - 1;
}

static void count_up(struct key_count *count)
{
    if (count->references++)
        return;
    TAILQ_REMOVE(&count->catalog->unused_keys, count, in_unused);
    count->catalog->unused_key_bytes -= count->bytes;
}

static void count_down(struct catalog *catalog, struct key_count *count)
{
    if (--count->references)
        return;
    TAILQ_INSERT_TAIL(&catalog->unused_keys, count, in_unused);
    catalog->unused_key_bytes += count->bytes;
}

struct args *args_ref(struct args *args)
{
    if (args && args->counted)
        count_up(count_of(args));
    return args;
}

void args_unref(struct catalog *catalog, struct args *args)
{
    if (args && args->counted)
        count_down(catalog, count_of(args));
}

void name_ref(const struct kernel_name *name)
{
    if (name && name->counted)
        count_up(count_of(name));
}

void name_unref(struct catalog *catalog, const struct kernel_name *name)
{
    if (name && name->counted)
        count_down(catalog, count_of(name));
}

void args_keep(struct catalog *catalog, struct args *args, bool kept)
{
    args_ref(kept ? args : NULL);
    args_unref(catalog, args->kept ? args : NULL);
    args->kept = kept;
}

/* If it is counted, it starts among the unused. */
static void *allocate_key(struct catalog *catalog, size_t size, bool is_name, struct error *err)
{
    if (catalog_is_opening(catalog))
        return arena_take(&catalog->keys, size, err);
    struct key_count *count = allocated(malloc(sizeof *count + size), err);
    if (!count)
        return NULL;
    *count = (struct key_count){
        .catalog = catalog, .references = 1, .bytes = sizeof *count + size, .is_name = is_name};
    count_down(catalog, count);
    return count + 1;
}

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
    TAILQ_INIT(&catalog->unused_keys);
    return table_init(&catalog->args, hash_args, equal_args, err) &&
           table_init(&catalog->names, hash_name, equal_names, err);
}

static void free_args(void *item)
{
    struct args *args = item;
    serial_list_free(&args->entries);
    if (args->counted) {
        free(args->text);
        free(count_of(args));
    }
}

static void free_name(void *item)
{
    if (((struct kernel_name *)item)->counted)
        free(count_of(item));
}

/* It is in no table if memory ran out as it was made. */
static void forget(struct catalog *catalog, struct key_count *count)
{
    void *key = count + 1;
    struct table *table = count->is_name ? &catalog->names : &catalog->args;
    count_up(count);
    if (table_find(table, key) == key)
        table_remove(table, key);
    if (!count->is_name)
        serial_list_remove(&((struct args *)key)->arch->args, key);
    (count->is_name ? free_name : free_args)(key);
}

void keys_trim(struct catalog *catalog)
{
    while (catalog->unused_key_bytes > UNUSED_MAX)
        forget(catalog, TAILQ_FIRST(&catalog->unused_keys));
}

void keys_free(struct catalog *catalog)
{
    while (catalog->unused_key_bytes)
        forget(catalog, TAILQ_FIRST(&catalog->unused_keys));
    table_free(&catalog->args, free_args);
    table_free(&catalog->names, free_name);
    arena_free(&catalog->keys);
    for (size_t i = 0; i < catalog->archs.count; i++)
        serial_list_free(&((struct arch *)catalog->archs.items[i])->args);
    vector_free_items(&catalog->archs);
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
    struct args *args = allocate_key(catalog, sizeof *args, false, err);
    if (!args)
        return NULL;
    *args = (struct args){catalog->next_serial++, arch, .md5 = md5, .digits = digits,
                          .counted = !catalog_is_opening(catalog)};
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
    /* If an edit is open, its end does this. */
    if (catalog->unused_key_bytes > UNUSED_MAX && lock_try(&catalog->write_lock)) {
        keys_trim(catalog);
        lock_release(&catalog->write_lock);
    }
    struct args *args = keys_learn_md5(catalog, arch, md5, err);
    if (!args)
        return NULL;
    if (args->text && !span_equal(args_text(args), text))
        return fail_null(err, EINVAL, "two different args have the md5 %s", md5_format(md5).text);
    if (args->text)
        return args;
    args->text = args->counted ? allocated(malloc(text.size + 1), err)
                               : arena_take(&catalog->keys, text.size + 1, err);
    if (!args->text)
        return NULL;
    *(char *)mempcpy(args->text, text.data, text.size) = '\0';
    args->size = (uint32_t)text.size;
    if (args->counted) {
        count_of(args_ref(args))->bytes += text.size;
        args_unref(catalog, args);
    }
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
        allocate_key(catalog, sizeof *known + stem_size + name.size, true, err);
    if (!known)
        return NULL;
    char *strings = (char *)(known + 1);
    known->counted = !catalog_is_opening(catalog);
    known->stem = memcpy(strings, stem.text, stem_size);
    known->text = (struct span){memcpy(strings + stem_size, name.data, name.size), name.size};
    return table_add(&catalog->names, known, err) ? known : NULL;
}
