#include "tree/access.h"

#include "base/clock.h"

/* In `meta.mode`: somebody chose it. Other modes follow `umask=`. */
#define MODE_CHOSEN 0x8000U

static uid_t owner_of(const struct tree *tree, const struct meta *meta)
{
    return meta->owner ? meta->owner : tree->config.uid;
}

static mode_t mode_of(const struct tree *tree, const struct meta *meta, bool is_directory)
{
    return meta->mode & MODE_CHOSEN ? meta->mode & 07777U
                                    : (is_directory ? 0777U : 0666U) & ~tree->config.umask;
}

static struct audience allowed_by(const struct tree *tree, const struct entry *entry, mode_t right)
{
    return audience_of_mode(owner_of(tree, &entry->meta), tree->config.gid,
                            mode_of(tree, &entry->meta, right == X_OK), right);
}

/* A kernel can be reached without searching its solver's directory, except in the main view. */
static struct audience readers_of(const struct tree *tree, const struct node *node)
{
    if (node_is_computed(node))
        return ((const struct computed_node *)node)->readers;
    struct audience readers = node->row ? row_audience(node->row) : (struct audience){0};
    if (node->view == tree->root->view || !node->entry->args)
        return readers;
    return audience_intersect(readers, allowed_by(tree, node->entry->parent, X_OK));
}

/* Shows the readers' user and group. Those that are not the file's own may at most read. */
static void restrict_to(struct audience readers, const struct node *node, struct stat *stat)
{
    if (!readers.restricted)
        return;
    mode_t mode = stat->st_mode, anybody = mode & mode >> 3 & (S_IROTH | S_IXOTH);
    mode_t user = mode & S_IRWXU, group = mode & S_IRWXG;
    bool made_by_member =
        node->meta.owner && readers.group == stat->st_gid && (!node->row || row_is_user(node->row));
    if (readers.user != stat->st_uid && !made_by_member) {
        /* Whoever mounts has read the store, and root needs no mode to do so again. */
        stat->st_uid = getuid() == 0 && readers.user != NO_USER ? readers.user : getuid();
        user = stat->st_uid == getuid() ? user : anybody << 6;
    }
    if (readers.group != stat->st_gid) {
        stat->st_gid = readers.group == NO_GROUP ? stat->st_gid : readers.group;
        group = readers.group == NO_GROUP ? 0 : anybody << 3;
    }
    stat->st_mode = S_IFREG | user | group;
}

void node_stat(const struct tree *tree, const struct node *node, struct stat *stat)
{
    const struct entry *entry = node->entry;
    const struct meta *meta = node->is_directory ? &entry->meta : &node->meta;
    bool writable = view_is_writable(node->view) && !entry_is_read_only(entry);
    mode_t mode = mode_of(tree, meta, node->is_directory) & (writable ? 07777 : 0555);
    bool is_main = node->view == tree->root->view;
    /* One link tells `find` that the subdirectories have not been counted. */
    nlink_t links = node->is_directory && is_main ? 2 + entry->folder->subfolders : 1;
    /* A directory can change in a view while its entry does not. */
    int64_t mtime = node->is_directory && !is_main ? node->meta.mtime : meta->mtime;
    off_t size =
        node_is_computed(node) ? (off_t)((const struct computed_node *)node)->size : node->size;
    *stat = (struct stat){
        .st_ino = node_inode(node->view, meta->inode),
        .st_mode = (node->is_directory ? S_IFDIR : S_IFREG) | mode,
        .st_nlink = node->state == NODE_UNLINKED ? 0 : links,
        .st_uid = owner_of(tree, meta),
        .st_gid = tree->config.gid,
        .st_size = size,
        .st_blocks = (size + 511) / 512,
        .st_atim = clock_to_timespec(meta->atime),
        .st_mtim = clock_to_timespec(mtime),
        .st_ctim = clock_to_timespec(mtime),
    };
    if (node_is_computed(node) && ((const struct computed_node *)node)->link)
        stat->st_mode = S_IFLNK | 0777;
    else if (tree->config.shared && !node->is_directory)
        restrict_to(readers_of(tree, node), node, stat);
}

void access_set_new(const struct tree *tree, struct meta *meta, uid_t user, mode_t mode)
{
    /* Most programs ask for 0644, which the rest of a group could not write over. */
    if (tree->config.has_umask) {
        mode = (mode | (mode & S_IRWXG ? (mode & S_IRWXU) >> 3 : 0)) & ~tree->config.umask;
        meta->owner = user;
    }
    meta->mode = (uint16_t)((mode & 07777) | MODE_CHOSEN);
}

bool access_set_mode(const struct tree *tree, const struct node *node, struct meta *meta,
                     uid_t user, mode_t mode, struct error *err)
{
    /* One who owns the file only through restrict_to may read it, and no more. */
    struct stat shown;
    node_stat(tree, node, &shown);
    if (user == shown.st_uid && user != owner_of(tree, meta) && user != getuid())
        return refuse(err, EPERM);
    meta->mode = (uint16_t)((mode & 07777) | MODE_CHOSEN);
    return true;
}

static struct audience readers_of_kernel(const struct tree *tree, const struct entry *entry)
{
    const struct row *row = entry->args ? entry_live_row(entry) : NULL;
    if (!row)
        return (struct audience){0};
    struct audience readers = audience_intersect(row_audience(row), allowed_by(tree, entry, R_OK));
    for (entry = entry->parent; entry->parent; entry = entry->parent)
        readers = audience_intersect(readers, allowed_by(tree, entry, X_OK));
    return readers;
}

struct audience access_of_arch(const struct tree *tree, const struct arch *arch)
{
    struct audience readers = {0};
    struct serial_list_walk all = serial_list_walk_after(&arch->args, 0);
    for (const struct args *args; tree->config.shared && (args = serial_list_next(&all));) {
        struct serial_list_walk entries = serial_list_walk_after(&args->entries, 0);
        for (const struct entry *entry; (entry = serial_list_next(&entries));)
            readers = audience_intersect(readers, readers_of_kernel(tree, entry));
    }
    return readers;
}

void access_changed(struct tree *tree, struct entry *entry)
{
    if (!tree->config.shared)
        return;
    for (struct node *node = entry->observer_data; node; node = node->next) {
        if (node_is_computed(node))
            continue;
        if (node->state == NODE_LISTED && !node->is_directory && !node_is_dirty(node)) {
            node->meta.mode = entry->meta.mode;
            node->meta.owner = entry->meta.owner;
        }
        invalidate_node(tree, node);
    }
    /* An image keeps its bytes, so it can only lose readers. The next one may gain some. */
    struct node *node = entry->args ? entry_arch(entry)->entry->observer_data : NULL;
    for (; node; node = node->next) {
        if (!node_is_computed(node))
            continue;
        struct computed_node *image = (struct computed_node *)node;
        struct audience before = image->readers;
        image->readers = audience_intersect(before, readers_of_kernel(tree, entry));
        image->outdated = true;
        if (!audience_equal(before, image->readers))
            invalidate_node(tree, node);
    }
}
