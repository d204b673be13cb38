#include "client.h"

#include <stdio.h>

#define DEPTH_MAX 4
#define ARGS "user.kdb.args"

/* The nodes on the way to a name. `last.node` is NULL if only the name itself is missing. */
struct walk {
    struct tree *tree;
    char path[256];
    struct node *nodes[DEPTH_MAX];
    size_t depth;
    struct name name;
    struct found last;
};

static void walk_end(struct walk *walk)
{
    while (walk->depth)
        tree_forget(walk->tree, walk->nodes[--walk->depth], 1);
}

static bool walk_to(struct client *client, const char *path, struct walk *walk, struct error *err)
{
    /* Each call comes from a new thread, from which no unlinked system kernel is hidden. */
    static pid_t thread;
    walk->tree = client->tree;
    walk->last.node = tree_root(client->tree);
    snprintf(walk->path, sizeof walk->path, "%s", path);
    for (char *rest = walk->path; rest;) {
        if (!walk->last.node)
            return refuse(err, ENOENT);
        walk->name = (struct name){walk->last.node, strsep(&rest, "/"), ++thread, 0};
        if (!tree_lookup(walk->tree, &walk->name, &walk->last, err))
            return false;
        if (walk->last.node)
            walk->nodes[walk->depth++] = walk->last.node;
    }
    return true;
}

static bool find(struct client *client, const char *path, struct walk *walk, struct error *err)
{
    return walk_to(client, path, walk, err) && (walk->last.node || refuse(err, ENOENT));
}

bool client_mount(struct client *client, struct error *err)
{
    char path[] = "system";
    struct source_part part = {.kind = SOURCE_PATH, .path = path};
    const struct source_spec spec = {&part, 1};
    struct catalog_config config = {.spec = &spec, .userdb = "user", .cu = 304, .cache_size = MIB};
    client->catalog = catalog_open(&config, err);
    client->tree =
        client->catalog ? tree_new(client->catalog, &(struct tree_config){0}, err) : NULL;
    if (!client->tree)
        client_unmount(client);
    return client->tree != NULL;
}

void client_unmount(struct client *client)
{
    if (client->tree)
        tree_free(STEAL(client->tree));
    catalog_close(STEAL(client->catalog));
}

static bool read_whole(const struct walk *walk, struct span expected, struct error *err)
{
    AUTO(reading_release) struct reading reading = {0};
    if (!tree_read(walk->tree, walk->last.node, 0, MIB, &reading, err))
        return false;
    return (span_equal(reading.bytes, expected) &&
            (size_t)walk->last.stat.st_size == expected.size) ||
           fail_at(err, EBADMSG, walk->name.text, "wrong size or bytes");
}

bool client_reads(struct client *client, const char *path, struct span expected, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    if (!find(client, path, &walk, err) || !tree_open(walk.tree, walk.last.node, O_RDONLY, err))
        return false;
    bool ok = read_whole(&walk, expected, err);
    return tree_close(walk.tree, walk.last.node, O_RDONLY, err) && ok;
}

struct tally {
    struct listing listing;
    struct node *nodes[16];
    size_t count;
};

static bool count_name(struct listing *listing, const char *name, const struct found *found,
                       uint64_t offset)
{
    (void)offset;
    struct tally *tally = (struct tally *)listing;
    if (tally->count == COUNT_OF(tally->nodes))
        return false;
    if (name[0] != '.')
        tally->nodes[tally->count++] = found->node;
    return true;
}

bool client_list(struct client *client, const char *path, size_t *count, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    if (!find(client, path, &walk, err))
        return false;
    struct tally tally = {.listing = {.with_nodes = true, .add = count_name}};
    if (!tree_list(walk.tree, walk.last.node, &tally.listing, err))
        return false;
    for (size_t i = 0; i < tally.count; i++)
        if (tally.nodes[i])
            tree_forget(walk.tree, tally.nodes[i], 1);
    *count = tally.count;
    return true;
}

static bool open_to_write(struct walk *walk, int flags, struct error *err)
{
    if (walk->last.node)
        return tree_open(walk->tree, walk->last.node, flags, err);
    if (!tree_create(walk->tree, &walk->name, 0644, flags | O_CREAT, &walk->last, err))
        return false;
    walk->nodes[walk->depth++] = walk->last.node;
    return true;
}

bool client_write(struct client *client, const char *path, struct span bytes, enum manner manner,
                  struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    int flags = manner == IN_PLACE ? O_WRONLY : O_WRONLY | O_TRUNC;
    if (!walk_to(client, path, &walk, err) || !open_to_write(&walk, flags, err))
        return false;
    struct tree *tree = walk.tree;
    struct node *node = walk.last.node;
    bool ok = tree_write(tree, node, 0, &bytes, err);
    if (manner == BY_DISK)
        ok = ok && tree_write(tree, node, 3 * MIB, &(struct span){"x", 1}, err) &&
             tree_truncate(tree, node, bytes.size, true, err);
    if (manner == WITH_FSYNC)
        ok = ok && tree_flush(tree, node, true, err);
    struct error unheard;
    ok = tree_flush(tree, node, false, ok ? err : &unheard) && ok;
    tree_close(tree, node, flags, &unheard);
    return ok;
}

bool client_fsync(struct client *client, const char *path, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    return find(client, path, &walk, err) && tree_flush(walk.tree, walk.last.node, true, err);
}

bool client_rename(struct client *client, const char *from, const char *to, struct error *err)
{
    AUTO(walk_end) struct walk source = {0};
    AUTO(walk_end) struct walk target = {0};
    return find(client, from, &source, err) && walk_to(client, to, &target, err) &&
           tree_rename(client->tree, &source.name, &target.name, true, err);
}

bool client_unlink(struct client *client, const char *path, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    return find(client, path, &walk, err) && tree_unlink(walk.tree, &walk.name, err);
}

bool client_set_args(struct client *client, const char *path, const char *args, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    struct span value = span_of(args);
    return find(client, path, &walk, err) &&
           tree_set_attribute(walk.tree, walk.last.node, ARGS, &value, err);
}

bool client_has_args(struct client *client, const char *path, const char *args, struct error *err)
{
    AUTO(walk_end) struct walk walk = {0};
    AUTO_BUFFER struct buffer names = {0};
    if (!find(client, path, &walk, err) ||
        !tree_list_attributes(walk.tree, walk.last.node, &names, err))
        return false;
    bool found = false;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        AUTO_BUFFER struct buffer value = {0};
        if (!tree_get_attribute(walk.tree, walk.last.node, names.data + at, &value, err))
            return false;
        found |= strcmp(names.data + at, ARGS) == 0 && span_is(buffer_span(&value), args);
    }
    return found || fail_at(err, EBADMSG, path, "wrong args");
}
