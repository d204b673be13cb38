#include "store/key_index.h"

#include "base/bounds.h"
#include "base/directory.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MAGIC "kdbfs-keys 1\n"

/* The entries follow it, then the note, and then their text. */
struct header {
    char magic[16];
    uint64_t tag;
    uint32_t count, total;
    uint64_t note_size;
};

struct index_entry {
    uint64_t text; /* where its arch, name and args start */
    int64_t id;
    uint32_t name_size, args_size;
    uint32_t origin, beneath;
    uint32_t size;
    uint8_t arch_size, has_arch, has_info, hashed;
    struct md5 md5;
};

static struct span bytes_of(const void *data, size_t size)
{
    return (struct span){data, size};
}

static struct store_key key_of(const struct index_entry *entry, const char *text)
{
    const char *arch = text + entry->text, *name = arch + entry->arch_size;
    struct store_key key = {
        entry->id, {name, entry->name_size}, .args = {name + entry->name_size, entry->args_size}};
    if (entry->has_arch)
        key.arch = (struct span){arch, entry->arch_size};
    return key;
}

static int compare_keys(const struct store_key *a, const struct store_key *b)
{
    int order = span_compare(a->name, b->name);
    order = order ? order : span_compare(a->args, b->args);
    return order ? order : span_compare(a->arch, b->arch);
}

void key_index_builder_free(struct key_index_builder *builder)
{
    buffer_free(&builder->entries);
    buffer_free(&builder->text);
}

bool key_index_add(struct key_index_builder *builder, uint32_t origin, const struct store_key *key,
                   const struct object_info *info, struct error *err)
{
    struct span arch = span_head(key->arch, UINT8_MAX);
    const struct index_entry entry = {builder->text.size,
                                      key->id,
                                      (uint32_t)key->name.size,
                                      (uint32_t)key->args.size,
                                      origin,
                                      .size = info ? info->size : 0,
                                      .arch_size = (uint8_t)arch.size,
                                      .has_arch = arch.data != NULL,
                                      .has_info = info != NULL,
                                      .hashed = info && info->hashed,
                                      .md5 = info ? info->md5 : (struct md5){{0}}};
    buffer_add(&builder->entries, bytes_of(&entry, sizeof entry));
    buffer_add(&builder->text, arch);
    buffer_add(&builder->text, key->name);
    buffer_add(&builder->text, key->args);
    return buffer_ok(&builder->entries, err) && buffer_ok(&builder->text, err) &&
           (builder->entries.size / sizeof entry < INT32_MAX ||
            fail(err, EFBIG, "there are too many keys"));
}

/* Within one store the highest id wins. */
static int by_key(const void *left, const void *right, void *text)
{
    const struct index_entry *a = left, *b = right;
    const struct store_key x = key_of(a, text), y = key_of(b, text);
    int order = compare_keys(&x, &y);
    order = order ? order : (a->origin > b->origin) - (a->origin < b->origin);
    return order ? order : (a->id < b->id) - (a->id > b->id);
}

static bool repeats_key(const struct index_entry *entries, size_t at, const char *text)
{
    const struct store_key x = key_of(&entries[at], text);
    const struct store_key y = key_of(&entries[at ? at - 1 : 0], text);
    return at && compare_keys(&x, &y) == 0;
}

bool key_index_finish(struct key_index_builder *builder, uint64_t tag, const char *note,
                      struct key_index *index, struct error *err)
{
    struct index_entry *entries = (void *)builder->entries.data;
    char *text = builder->text.data;
    struct header header = {MAGIC, tag, 0, (uint32_t)(builder->entries.size / sizeof *entries),
                            strlen(note)};
    if (header.total)
        qsort_r(entries, header.total, sizeof *entries, by_key, text);
    for (uint32_t i = 0; i < header.total; i++)
        header.count += !repeats_key(entries, i, text);
    struct buffer *out = &index->owned;
    size_t size = sizeof header + builder->entries.size;
    if (!allocated(buffer_reserve(out, size + header.note_size + builder->text.size), err))
        return false;
    buffer_add(out, bytes_of(&header, sizeof header));
    struct index_entry *sorted = (void *)(out->data + sizeof header);
    for (uint32_t i = 0, top = 0, hidden = header.count, last = 0; i < header.total; i++) {
        uint32_t number = repeats_key(entries, i, text) ? (sorted[last].beneath = hidden++) : top++;
        sorted[last = number] = entries[i];
    }
    buffer_resize(out, size);
    buffer_add_text(out, note);
    buffer_add(out, buffer_span(&builder->text));
    return key_index_read(index, buffer_span(out)) || fail(err, EINVAL, "a key is past the limits");
}

bool key_index_probe(struct span head)
{
    return span_starts(head, MAGIC);
}

static const struct index_entry *entries_of(const struct key_index *index)
{
    return (const void *)(index->bytes.data + sizeof(struct header));
}

bool key_index_read(struct key_index *index, struct span bytes)
{
    struct header header;
    index->bytes = bytes;
    if (bytes.size < sizeof header || !key_index_probe(bytes))
        return false;
    memcpy(&header, bytes.data, sizeof header);
    uint64_t table = sizeof header + (uint64_t)header.total * sizeof(struct index_entry);
    if (header.count > header.total || table > bytes.size || header.note_size > bytes.size - table)
        return false;
    uint64_t text = bytes.size - table - header.note_size;
    for (uint32_t i = 0; i < header.total; i++) {
        const struct index_entry *entry = &entries_of(index)[i];
        if (entry->name_size > KEY_MAX || entry->args_size > KEY_MAX || entry->size > OBJECT_MAX ||
            entry->text > text ||
            entry->arch_size + entry->name_size + entry->args_size > text - entry->text ||
            (entry->arch_size && !entry->has_arch) ||
            (entry->beneath && (entry->beneath <= i || entry->beneath >= header.total)))
            return false;
    }
    index->tag = header.tag;
    index->note = (struct span){bytes.data + table, header.note_size};
    index->count = header.count;
    return true;
}

bool key_index_load(struct key_index *index, const char *path)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    struct stat status;
    void *memory = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
                       ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    index->mapped = memory != MAP_FAILED;
    if (index->mapped && key_index_read(index, bytes_of(memory, (size_t)status.st_size)))
        return true;
    key_index_free(index);
    return false;
}

void key_index_free(struct key_index *index)
{
    if (index->mapped)
        munmap((void *)index->bytes.data, index->bytes.size);
    buffer_free(&index->owned);
    *index = (struct key_index){0};
}

struct indexed_row key_index_row(const struct key_index *index, uint32_t number)
{
    const struct index_entry *entry = &entries_of(index)[number];
    return (struct indexed_row){key_of(entry, index->note.data + index->note.size),
                                entry->origin,
                                entry->beneath,
                                entry->has_info != 0,
                                {entry->md5, entry->size, entry->hashed != 0}};
}

void key_index_text(const struct key_index *index, uint32_t number, struct span *name,
                    struct span *args)
{
    const struct index_entry *entry = &entries_of(index)[number];
    name->data = index->note.data + index->note.size + entry->text + entry->arch_size;
    name->size = entry->name_size;
    args->data = name->data + name->size;
    args->size = entry->args_size;
}

uint32_t key_index_size(const struct key_index *index, uint32_t number)
{
    uint32_t most = 0;
    do {
        const struct index_entry *entry = &entries_of(index)[number];
        uint32_t size = entry->has_info ? entry->size : UINT32_MAX;
        most = size > most ? size : most;
        number = entry->beneath;
    } while (number);
    return most;
}

bool key_index_find(const struct key_index *index, const struct store_key *key, uint32_t *number)
{
    for (uint32_t low = 0, high = index->count; low < high;) {
        *number = low + (high - low) / 2;
        const struct store_key found = key_index_row(index, *number).key;
        int order = compare_keys(&found, key);
        if (order == 0)
            return true;
        low = order < 0 ? *number + 1 : low;
        high = order < 0 ? high : *number;
    }
    return false;
}
