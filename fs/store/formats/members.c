#include "store/formats/members.h"

#include "base/bounds.h"
#include "base/directory.h"
#include "base/stream.h"

#include <fcntl.h>
#include <inttypes.h>

/* No longer than a file's name can show. */
#define TEXT_MAX 200
#define SKIP_CHUNK MIB

struct member {
    struct member_place place;
    struct span library, name, args, arch;
};

int members_open_file(const struct store *store, struct error *err)
{
    AUTO_CLOSE int fd = safe_open(store->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
    struct stat status;
    if ((fd < 0 && errno != ENOENT) || (fd >= 0 && fstat(fd, &status) != 0)) {
        error_set_errno(err, NULL, "cannot read it");
        err->cause = CAUSE_UNREADABLE;
        return -1;
    }
    struct stamp now = fd < 0 ? (struct stamp){0} : stamp_of(&status);
    return stamp_same_database(&now, &store->opened) || refuse(err, ESTALE) ? steal_fd(&fd) : -1;
}

bool members_read_at(int fd, uint64_t offset, size_t size, struct buffer *out, struct error *err)
{
    if (out->size)
        buffer_resize(out, 0);
    if (buffer_read_at(out, fd, offset, size))
        return true;
    error_set_errno(err, NULL, "cannot read it");
    err->cause = err->code == ENOMEM ? CAUSE_OTHER : CAUSE_UNREADABLE;
    return false;
}

bool members_decode_at(int fd, const struct member_place *place, struct buffer *out,
                       struct error *err)
{
    if (out->size)
        buffer_resize(out, 0);
    if (lseek(fd, (off_t)place->offset, SEEK_SET) < 0)
        return fail_errno(err, "cannot read it");
    AUTO(stream_close) struct stream *stream = stream_open_single(fd, place->codec, err);
    size_t size = (size_t)place->size, got = 1;
    size_t room = place->skip && size < SKIP_CHUNK ? SKIP_CHUNK : size;
    char *bytes = stream ? allocated(buffer_reserve(out, room), err) : NULL;
    if (!bytes)
        return false;
    for (uint64_t left = place->skip; left && got; left -= got)
        if (!stream_read(stream, bytes, left < room ? (size_t)left : room, &got, err))
            return false;
    if (!stream_read(stream, bytes, size, &got, err))
        return false;
    buffer_resize(out, got);
    /* The file's position is left where decoding stopped. */
    return lseek(fd, -(off_t)stream_unused(stream), SEEK_CUR) >= 0 ||
           fail_errno(err, "cannot read it");
}

struct span members_library_of(struct span path)
{
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    struct span name = slash ? span_skip(path, (size_t)(slash + 1 - path.data)) : path;
    const char *end = span_ends(name, ".so") ? name.data + name.size - 3 : span_find(name, ".so.");
    return end && end > name.data ? span_head(name, (size_t)(end - name.data)) : name;
}

static struct span keep(struct members *members, struct span text, struct error *err)
{
    char *copy = arena_take(&members->arena, text.size ? text.size : 1, err);
    if (copy && text.size)
        memcpy(copy, text.data, text.size);
    return (struct span){copy, text.size};
}

bool members_add(struct store *store, struct span library, struct span name, struct span target,
                 bool marked, struct member_place place, struct error *err)
{
    struct members *members = store->state;
    if (members->list.count == MEMBERS_MAX)
        return fail(err, EFBIG, "it has more than %d code objects", MEMBERS_MAX);
    AUTO_BUFFER struct buffer full = {0}, args = {0};
    target = span_head(target, TEXT_MAX);
    buffer_add_text(&args, "target=");
    buffer_add(&args, target);
    buffer_add(&full, name);
    struct span arch = span_split(&target, ':');
    while (marked && target.data) {
        buffer_add_text(&full, ".");
        buffer_add(&full, span_split(&target, ':'));
    }
    struct member *member = arena_take(&members->arena, sizeof *member, err);
    if (!member || !buffer_ok(&full, err) || !buffer_ok(&args, err))
        return false;
    *member = (struct member){place, keep(members, span_head(library, TEXT_MAX), err),
                              keep(members, buffer_span(&full), err),
                              keep(members, buffer_span(&args), err), keep(members, arch, err)};
    return member->library.data && member->name.data && member->args.data && member->arch.data &&
           vector_add(&members->list, member, err);
}

bool members_note_damage(struct store *store, struct error *err)
{
    struct members *members = store->state;
    if ((err->code != EIO && err->code != ENOEXEC) || err->cause == CAUSE_UNREADABLE)
        return false;
    if (!members->damage && (members->damage = allocated(malloc(sizeof *err), err)))
        *members->damage = *err;
    return members->damage != NULL;
}

bool members_finish(struct store *store, struct error *err)
{
    const struct members *members = store->state;
    if (members->list.count || !members->damage)
        return true;
    *err = *members->damage;
    err->code = EINVAL;
    return false;
}

void members_close(struct store *store)
{
    struct members *members = store->state;
    vector_free(&members->list);
    arena_free(&members->arena);
    free(members->damage);
}

bool members_scan(struct store *store, store_visitor *visit, void *context, struct error *err)
{
    const struct members *members = store->state;
    for (size_t i = 0; i < members->list.count; i++) {
        const struct member *member = members->list.items[i];
        const struct store_key key = {(int64_t)i + 1, member->name, member->args, member->arch,
                                      member->library};
        const struct object_info info = {.size = (uint32_t)member->place.object_size};
        if (!visit(context, &key, member->place.object_size <= OBJECT_MAX ? &info : NULL, err))
            return false;
    }
    if (!members->damage)
        return true;
    *err = *members->damage;
    err->code = EIO;
    err->cause = CAUSE_DAMAGED;
    return false;
}

bool members_read(struct store *store, const struct store_key *key, bool with_bytes,
                  struct blob *blob, struct error *err)
{
    const struct members *members = store->state;
    if (key->id < 1 || (size_t)key->id > members->list.count)
        return refuse(err, ESTALE);
    const struct member_place *place = members->list.items[key->id - 1];
    uint64_t most = place->size > place->object_size ? place->size : place->object_size;
    if (most > OBJECT_MAX)
        return fail(err, EIO, "it has %" PRIu64 " bytes, past the limit of %zu MiB", most,
                    OBJECT_MAX / MIB);
    blob->info.size = (uint32_t)place->object_size;
    blob->codec = place->in_stream ? CODEC_RAW : place->codec;
    AUTO_CLOSE int fd = with_bytes ? members_open_file(store, err) : -1;
    if (fd < 0)
        return !with_bytes;
    return (place->in_stream
                ? members_decode_at(fd, place, &blob->bytes, err)
                : members_read_at(fd, place->offset, (size_t)place->size, &blob->bytes, err)) &&
           (blob->bytes.size == place->size ||
            fail_because(err, CAUSE_DAMAGED, EIO, "its bytes are cut off, or cannot be decoded"));
}
