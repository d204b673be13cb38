/* Extended attributes: `user.kdb.*` on files, and `user.kdbfs.stats` on the root. */
#include "tree/invalidate.h"

#include "base/text.h"
#include "catalog/attribute.h"
#include "catalog/private_key.h"
#include "catalog/transaction.h"
#include "catalog/watch.h"

#include <inttypes.h>

#define STATS "user.kdbfs.stats"

/* What there is to say about a file, gathered under the lock. */
struct subject {
    struct held held; /* the row, unless the file has unsaved changes */
    struct buffer name, args;
    struct attributed file; /* points into the above */
};

static void subject_free(struct subject *subject)
{
    held_release(&subject->held);
    buffer_free(&subject->name);
    buffer_free(&subject->args);
}

static bool describe(struct tree *tree, const struct node *node, struct subject *subject,
                     struct error *err)
{
    GUARD(tree->lock);
    const struct entry *entry = node->entry;
    const struct private_key *key = node->row ? node->row->private_key : NULL;
    subject->held.row = node_is_dirty(node) ? NULL : row_ref(node->row);
    enum row_state state = node->row ? row_state(node->row) : entry->args ? ROW_DRAFT : ROW_PLAIN;
    struct span args = args_text(entry->args);
    if (!args.data && node->file)
        args = args_text(node->file->args);
    if (!args.data && key)
        args = args_text(key->hint.args);
    if (key && state == ROW_FOREIGN) {
        buffer_add(&subject->name, key->name);
        args = key->args;
    } else if (!entry_kernel_name(tree->catalog, entry, &subject->name) && key && key->hint.name) {
        buffer_add(&subject->name, key->hint.name->text);
    }
    if (args.data)
        buffer_add(&subject->args, args);
    subject->file = (struct attributed){subject->held.row,
                                        {subject->name.data, subject->name.size},
                                        {subject->args.data, subject->args.size},
                                        state};
    return buffer_ok(&subject->name, err) && buffer_ok(&subject->args, err);
}

/* The process's resident memory, or 0 without /proc. */
static uint64_t resident_bytes(void)
{
    AUTO_CLOSE int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer line = {0};
    buffer_read_at(&line, fd, 0, 256);
    struct span rest = buffer_span(&line);
    span_split(&rest, ' ');
    uint64_t pages;
    return text_number(span_split(&rest, ' '), 10, UINT32_MAX, &pages)
               ? pages * (uint64_t)getpagesize()
               : 0;
}

static void get_stats(struct tree *tree, struct buffer *value)
{
    catalog_wake(tree->catalog);
    struct catalog_stats stats = catalog_stats(tree->catalog);
    uint64_t resident = resident_bytes();
    GUARD(tree->lock);
    const struct {
        const char *name;
        uint64_t number;
    } lines[] = {
        {"kernels", stats.kernels},
        {"shared_kernels", stats.shared_kernels},
        {"stores", stats.stores},
        {"hits", stats.hits},
        {"decodes", stats.decodes},
        {"commits", stats.commits},
        {"prefetches", tree->prefetched},
        {"prefetches_used", tree->prefetched_used},
        {"prefetches_wasted", tree->prefetched_wasted},
        {"pushes", tree->pushed},
        {"cache_bytes", stats.cache_bytes},
        {"memory_bytes", resident},
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        buffer_printf(value, "%s %" PRIu64 "\n", lines[i].name, lines[i].number);
}

bool tree_get_attribute(struct tree *tree, struct node *node, const char *name,
                        struct buffer *value, struct error *err)
{
    /* ENOTSUP tells `ls` not to ask about ACLs and labels again for each file. */
    if (!span_starts(span_of(name), "user."))
        return refuse(err, ENOTSUP);
    if (node == tree->root && strcmp(name, STATS) == 0) {
        get_stats(tree, value);
        return buffer_ok(value, err);
    }
    if (node->is_directory || node_is_computed(node))
        return refuse(err, ENODATA);
    AUTO(subject_free) struct subject subject = {.held.tree = tree};
    if (!describe(tree, node, &subject, err))
        return false;
    enum attribute attribute = attribute_named(name);
    if (!attribute_exists(tree->catalog, &subject.file, attribute))
        return refuse(err, ENODATA);
    return attribute_get(tree->catalog, &subject.file, attribute, value, err) &&
           buffer_ok(value, err);
}

bool tree_list_attributes(struct tree *tree, struct node *node, struct buffer *names,
                          struct error *err)
{
    if (node == tree->root)
        buffer_add(names, (struct span){STATS, sizeof STATS});
    if (node->is_directory || node_is_computed(node))
        return buffer_ok(names, err);
    AUTO(subject_free) struct subject subject = {.held.tree = tree};
    if (!describe(tree, node, &subject, err))
        return false;
    for (enum attribute attribute = ATTRIBUTE_NAME; attribute < ATTRIBUTES; attribute++) {
        const char *name = attribute_name(attribute);
        if (attribute_exists(tree->catalog, &subject.file, attribute))
            buffer_add(names, (struct span){name, strlen(name) + 1});
    }
    return buffer_ok(names, err);
}

/* Under the lock. */
static bool shows_private_key(const struct node *node)
{
    return node->state == NODE_LISTED && node->row == node->entry->rows && row_is_user(node->row) &&
           node->row->private_key;
}

/* Stores the args with a draft or a plain file. A draft goes live if they were all it lacked. */
static bool store_args(struct tree *tree, struct node *node, struct arch *arch, struct args *args,
                       struct error *err)
{
    AUTO(edit_close) struct edit edit = edit_open(tree->catalog);
    if (!edit_begin(&edit, arch, false, edit_deadline(), err))
        return false;
    edit_catch_up(&edit);
    AUTO(held_release) struct held held = {.tree = tree};
    {
        GUARD(tree->lock);
        if (!shows_private_key(node))
            return true;
        held.row = row_ref(node->row);
    }
    struct key_hint hint = held.row->private_key->hint;
    hint.args = args;
    struct row *row = edit_move(&edit, held.row, held.row->entry, &hint, true, err);
    if (!row || !edit_commit(&edit, err))
        return false;
    GUARD(tree->lock);
    node_set_row(tree, node, row);
    edit_publish(&edit, node->view);
    return true;
}

static bool set_args(struct tree *tree, struct node *node, struct span text, struct error *err)
{
    if (span_starts(text, PRIVATE_KEY_PREFIX))
        return refuse(err, EINVAL);
    struct arch *arch = node_arch(tree, node);
    struct md5 md5 = md5_of_args(arch->name, text);
    struct args *args;
    {
        GUARD(tree->lock);
        args = keys_learn_args(tree->catalog, arch, text, md5, err);
        if (!args)
            return false;
        if (node->file) {
            struct args *old = node->file->args;
            node->file->args = args_ref(args);
            args_unref(tree->catalog, old);
        }
        /* Unsaved changes take the args with them, and a save under way is out of date. */
        if (node_is_dirty(node)) {
            node->file->version++;
            return true;
        }
        if (!shows_private_key(node))
            return true;
        args_ref(args);
    }
    AWAIT_INVALIDATIONS(tree);
    bool stored = store_args(tree, node, arch, args, err);
    GUARD(tree->lock);
    args_unref(tree->catalog, args);
    return stored;
}

bool tree_set_attribute(struct tree *tree, struct node *node, const char *name,
                        const struct span *value, struct error *err)
{
    if (!span_starts(span_of(name), ATTRIBUTE_PREFIX) && strcmp(name, STATS) != 0)
        return refuse(err, value || !span_starts(span_of(name), "user.") ? ENOTSUP : ENODATA);
    if (!view_is_writable(node->view) || !catalog_is_writable(tree->catalog))
        return refuse(err, EROFS);
    /* The others describe the row, and are accepted so that `cp -a` and `rsync -X` succeed. */
    return !value || node->is_directory || attribute_named(name) != ATTRIBUTE_ARGS ||
           set_args(tree, node, *value, err);
}
