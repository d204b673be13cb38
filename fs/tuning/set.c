#include "tuning/set.h"

#include "base/digest.h"
#include "tuning/line.h"
#include "tuning/problem.h"

static unsigned long hash_key(const void *item, unsigned long seed)
{
    return table_hash(((const struct tuning_record *)item)->key, seed);
}

static int by_key(const void *a, const void *b)
{
    return span_compare(((const struct tuning_record *)a)->key,
                        ((const struct tuning_record *)b)->key);
}

static bool same_key(const void *a, const void *b)
{
    return by_key(a, b) == 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct tuning_file *)a)->name, ((const struct tuning_file *)b)->name);
}

void tuning_set_free(struct tuning_set *set)
{
    for (size_t i = 0; i < set->files.count; i++) {
        struct tuning_file *file = set->files.items[i];
        vector_free(&file->records);
        table_free(&file->index, NULL);
    }
    vector_free_items(&set->files);
    vector_free_items(&set->texts);
    arena_free(&set->arena);
}

static int name_against_item(const void *name, const void *item)
{
    return strcmp(name, (*(const struct tuning_file *const *)item)->name);
}

struct tuning_file *tuning_set_find(const struct tuning_set *set, const char *name)
{
    void **slot = set->files.count ? bsearch(name, set->files.items, set->files.count,
                                             sizeof(void *), name_against_item)
                                   : NULL;
    return slot ? *slot : NULL;
}

struct tuning_file *tuning_set_add(struct tuning_set *set, const char *name, enum tuning_kind kind,
                                   bool sqlite, struct error *err)
{
    struct tuning_file *file = tuning_set_find(set, name);
    if (file && file->parts.kind != kind)
        return fail_null_at(err, EINVAL, name,
                            "one file of this name has find records, and another tuned "
                            "parameters" REMEDY "give them MIOpen's own names");
    if (file)
        return file;
    if (set->files.count == TUNING_FILES_MAX)
        return fail_null_at(err, E2BIG, name, "past the limit of %d names of find and tuning files",
                            TUNING_FILES_MAX);
    size_t size = strlen(name) + 1;
    file = calloc(1, sizeof *file + size);
    if (!vector_adopt(&set->files, file, err))
        return NULL;
    tuning_name_parse(memcpy(file->name, name, size), &file->parts);
    file->parts.kind = kind;
    file->parts.sqlite = sqlite;
    vector_sort(&set->files, by_name);
    return table_init(&file->index, hash_key, same_key, err) ? file : NULL;
}

struct tuning_file *tuning_set_partner(const struct tuning_set *set, const struct tuning_file *file)
{
    struct tuning_file *best = NULL;
    /* A library that has a text file of its own reads no database. */
    for (size_t i = 0; i < set->files.count; i++) {
        struct tuning_file *other = set->files.items[i];
        if (other->parts.kind != file->parts.kind && !strstr(other->name, ".fusion.") &&
            tuning_names_match(&other->parts, &file->parts) && (!best || best->parts.sqlite))
            best = other;
    }
    return best;
}

struct tuning_record *tuning_lookup(struct tuning_file *file, struct span key)
{
    return file ? table_find(&file->index, &(struct tuning_record){.key = key}) : NULL;
}

struct tuning_record *tuning_rival(struct tuning_file *file, const struct tuning_record *like)
{
    struct tuning_record *record = tuning_lookup(file, like->key);
    while (record && file->parts.kind == TUNING_PERF && !span_equal(record->solver, like->solver))
        record = record->next;
    return record;
}

struct tuning_record *tuning_parameters(struct tuning_file *perf, struct span find_key)
{
    struct problem problem;
    if (!perf || !problem_from_find_key(find_key, &problem))
        return NULL;
    AUTO_BUFFER struct buffer key = {0};
    problem_perf_key(&problem, &key);
    return tuning_lookup(perf, buffer_span(&key));
}

bool tuning_wins(const struct tuning_record *record, const struct tuning_record *rival)
{
    if (record->time != rival->time)
        return record->time < rival->time;
    int order = span_compare(record->basis, rival->basis);
    return (order ? order : span_compare(record->value, rival->value)) < 0;
}

/* The index points to a key's first record, so that one stays in its place. */
static void insert_solver(struct tuning_record *first, struct tuning_record *added)
{
    if (span_compare(added->solver, first->solver) < 0) {
        struct tuning_record displaced = *first;
        *first = *added;
        *added = displaced;
        first->next = added;
    } else {
        struct tuning_record *before = first;
        while (before->next && span_compare(before->next->solver, added->solver) < 0)
            before = before->next;
        added->next = before->next;
        before->next = added;
    }
    for (size_t count = 1; first; first = first->next, count++)
        if (count == TUNING_ITEMS_MAX)
            first->next = NULL;
}

/* `spare` is a record to link in if one is needed, or NULL. */
static bool put(struct tuning_set *set, struct tuning_file *file, struct tuning_record record,
                struct tuning_record *spare, struct error *err)
{
    struct tuning_record *first = tuning_lookup(file, record.key);
    struct tuning_record *rival = first ? tuning_rival(file, &record) : NULL;
    record.next = rival ? rival->next : NULL;
    if (rival && tuning_wins(&record, rival))
        *rival = record;
    if (rival)
        return true;
    struct tuning_record *added = spare ? spare : arena_take(&set->arena, sizeof *added, err);
    if (!added)
        return false;
    *added = record;
    if (first)
        insert_solver(first, added);
    return first || (table_add(&file->index, added, err) && vector_add(&file->records, added, err));
}

bool tuning_put(struct tuning_set *set, const struct tuning_file *like,
                const struct tuning_record *record, struct error *err)
{
    struct tuning_file *file =
        tuning_set_add(set, like->name, like->parts.kind, like->parts.sqlite, err);
    return file && put(set, file, *record, NULL, err);
}

/* Gives parameters the rank of the best find line that they were measured for. */
static void rank_parameters(const struct tuning_set *set, const struct tuning_file *find)
{
    struct tuning_file *perf = tuning_set_partner(set, find);
    for (size_t i = 0; perf && i < find->records.count; i++) {
        const struct tuning_record *line = find->records.items[i];
        for (struct tuning_record *at = tuning_parameters(perf, line->key); at; at = at->next) {
            struct tuning_record ranked = *at;
            ranked.time = line->time;
            ranked.basis = line->value;
            if (tuning_wins(&ranked, at))
                *at = ranked;
        }
    }
}

static bool move_file(struct tuning_set *into, const struct tuning_file *from, struct error *err)
{
    struct tuning_file *file =
        tuning_set_add(into, from->name, from->parts.kind, from->parts.sqlite, err);
    for (size_t i = 0; file && i < from->records.count; i++) {
        for (struct tuning_record *record = from->records.items[i], *next; record; record = next) {
            next = record->next;
            if (!put(into, file, *record, record, err))
                return false;
        }
    }
    return file != NULL;
}

bool tuning_set_merge(struct tuning_set *into, struct tuning_set *from, struct error *err)
{
    for (size_t i = 0; i < from->files.count; i++)
        if (((const struct tuning_file *)from->files.items[i])->parts.kind == TUNING_FIND)
            rank_parameters(from, from->files.items[i]);
    for (; from->texts.count; from->texts.count--)
        if (!vector_add(&into->texts, from->texts.items[from->texts.count - 1], err))
            return false;
    arena_adopt(&into->arena, &from->arena);
    bool moved = true;
    for (size_t i = 0; moved && i < from->files.count; i++)
        moved = move_file(into, from->files.items[i], err);
    tuning_set_free(from);
    return moved;
}

uint64_t tuning_digest(const struct tuning_file *file, const struct tuning_record *record)
{
    uint64_t seed = digest_of(record->key, digest_of(span_of(file->name), 0));
    return digest_of(record->value, digest_of(record->solver, seed));
}

void tuning_sort(struct tuning_file *file)
{
    vector_sort(&file->records, by_key);
}

static void print_parameters(const struct tuning_record *record, struct buffer *out)
{
    size_t start = out->size - record->key.size - 1;
    for (const char *separator = ""; record; record = record->next) {
        size_t size = strlen(separator) + record->solver.size + 1 + record->value.size;
        if (separator[0] && out->size - start + size > TUNING_LINE_MAX)
            continue;
        buffer_add_text(out, separator);
        buffer_add(out, record->solver);
        buffer_add_text(out, ":");
        buffer_add(out, record->value);
        separator = ";";
    }
}

void tuning_print(const struct tuning_file *file, struct buffer *out)
{
    for (size_t i = 0; i < file->records.count; i++) {
        const struct tuning_record *record = file->records.items[i];
        buffer_add(out, record->key);
        buffer_add_text(out, "=");
        if (file->parts.kind == TUNING_FIND)
            buffer_add(out, record->value);
        else
            print_parameters(record, out);
        buffer_add_text(out, "\n");
    }
}

bool tuning_next(struct tuning_walk *walk)
{
    if (walk->record && (walk->record = walk->record->next))
        return true;
    for (; walk->files_done < walk->set->files.count; walk->files_done++, walk->keys_done = 0) {
        walk->file = walk->set->files.items[walk->files_done];
        if (walk->keys_done < walk->file->records.count) {
            walk->record = walk->file->records.items[walk->keys_done++];
            return true;
        }
    }
    return false;
}

size_t tuning_count(const struct tuning_set *set)
{
    size_t count = 0;
    for (struct tuning_walk at = {.set = set}; tuning_next(&at);)
        count++;
    return count;
}
