#include "store/store.h"

#include "base/digest.h"
#include "base/directory.h"
#include "base/lock.h"
#include "base/resolve.h"
#include "base/stream.h"
#include "store/archive.h"
#include "store/descriptor.h"
#include "store/format.h"
#include "store/formats/fatbin.h"

#include <fcntl.h>

extern const struct format fatbin_format, kpack_format, miopen_format, pack_format, rocfft_format;

/* In the order in which they are tried. */
static const struct format *const store_formats[] = {&pack_format,   &miopen_format, &rocfft_format,
                                                     &fatbin_format, &kpack_format,  NULL};

static bool read_head(struct store *store, struct file_head *head, struct error *err)
{
    struct stamp *file = &store->opened;
    bool found = stamp_take(store->path, file) || fail_errno(err, "cannot read it");
    if (found && !S_ISREG(file->mode))
        return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                            "not a regular file" REMEDY "give a store");
    if (found && descriptor_read_head(store->path, file, head, err))
        return (file->size && head->size) ||
               fail_because(err, CAUSE_EMPTY, EINVAL,
                            "an empty file" REMEDY "copy or download it again");
    if (err->code == EACCES)
        error_remedy(err, "ask its owner for permission, or use a copy that you can read");
    if (err->code != ESTALE && err->code != ENOMEM)
        err->cause = CAUSE_UNREADABLE;
    return false;
}

bool store_is_compressed(const char *path)
{
    struct stamp file;
    struct file_head head = {0};
    struct error ignored;
    return stamp_take(path, &file) && S_ISREG(file.mode) &&
           descriptor_read_head(path, &file, &head, &ignored) &&
           stream_compression((struct span){head.bytes, head.size});
}

bool store_has_device_code(const char *path)
{
    struct stamp file;
    struct file_head start = {0};
    struct error ignored;
    if (!stamp_take(path, &file) || !S_ISREG(file.mode) ||
        !descriptor_read_head(path, &file, &start, &ignored))
        return false;
    struct span head = {start.bytes, start.size};
    /* No database gets this far, so closing it drops no lock. */
    AUTO_CLOSE int fd =
        fatbin_format.probe(head) ? safe_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0) : -1;
    return fd >= 0 ? fatbin_is_in(fd, head) : kpack_format.probe(head);
}

/* Tells a store from what users mistake for one. */
static bool fail_unknown_format(const char *path, struct span head, struct error *err)
{
    if (span_starts(head, "\xef\xbb\xbf"))
        head = span_skip(head, 3);
    if (span_starts(head, "version https://git-lfs"))
        return fail_because(err, CAUSE_LFS_POINTER, EINVAL,
                            "a Git LFS pointer, not the store itself" REMEDY
                            "run `git lfs pull` in its repository");
    if (memmem(head.data, head.size, "outs:", 5) && memmem(head.data, head.size, "md5:", 4))
        return fail_because(err, CAUSE_DVC_POINTER, EINVAL,
                            "a DVC pointer, not the store itself" REMEDY
                            "run `dvc pull` in its repository");
    if (archive_kind(head))
        return archive_refuse(archive_kind(head), path, err);
    const char *compression = stream_compression(head);
    if (!compression)
        return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                            "not an SQLite database" REMEDY
                            "give a kernel store, such as a .kdb or .ukdb file");
    error_set(err, EINVAL, NULL, "compressed with %s" REMEDY "unpack it first", compression);
    err->cause = CAUSE_COMPRESSED;
    err->detail = compression;
    return false;
}

static void close_format(struct store *store)
{
    if (store->state)
        store->format->close(store);
    free(STEAL(store->state));
}

static bool open_format(struct store *store, const struct format *format, struct span head,
                        struct error *err)
{
    if (!format->check && store->access == STORE_WRITABLE)
        return fail_because(err, CAUSE_NO_TABLE, EINVAL, "%s, which cannot be a user database",
                            format->traits.description);
    if (!format->check)
        store->access = STORE_FROZEN;
    store->format = format;
    store->state = allocated(calloc(1, format->state_size), err);
    if (store->state && format->open(store, head, err))
        return true;
    close_format(store);
    return false;
}

static bool recognise(struct store *store, const struct format *const *formats, struct error *err)
{
    struct file_head start = {0};
    if (!read_head(store, &start, err))
        return false;
    struct span head = {start.bytes, start.size};
    const struct format *carver = NULL;
    bool probed = false;
    for (const struct format *format; (format = *formats); formats++) {
        carver = format->carves ? format : carver;
        if (!format->probe(head))
            continue;
        if (open_format(store, format, head, err))
            return true;
        if (err->code != ENOEXEC)
            return false;
        err->code = EINVAL;
        probed = true;
    }
    return !probed && (fail_unknown_format(store->path, head, err) ||
                       (store->salvage && carver && err->cause == CAUSE_NOT_SQLITE &&
                        open_format(store, carver, head, err)));
}

static bool is_unchanged(const struct store *store)
{
    struct stamp now;
    return stamp_take(store->path, &now) && stamp_equal(&now, &store->opened);
}

/* Whether it found out that what looks like damage is a write in progress, and said so in `err`. */
static bool blame_writer(const struct store *store, struct error *err)
{
    struct file_head head = {.asks_for_lock = true};
    struct error ignored;
    /* In this order, so that a writer who finishes meanwhile is still seen. */
    if (descriptor_read_head(store->path, &store->opened, &head, &ignored) && head.write_locked)
        error_set(err, EBUSY, NULL, "another program holds its lock");
    else if (!is_unchanged(store))
        error_set(err, ESTALE, NULL, "it changed while it was being read" REMEDY "try again");
    else
        return false;
    return true;
}

/* SeaweedFS can give a file one inode number in a listing, and another once it has been read. */
static bool was_renumbered(const struct store *store)
{
    struct stamp now, before = store->opened;
    if (!stamp_take(store->path, &now) || now.inode == before.inode || now.ctime != before.ctime)
        return false;
    before.inode = now.inode;
    return stamp_equal(&now, &before);
}

static struct store *open_as(const struct format *const *formats, const char *path,
                             enum store_access access, bool salvage, const void *context,
                             struct error *err)
{
    lock_check_io();
    AUTO(cleanup_store) struct store *store = allocated(calloc(1, sizeof *store), err);
    if (!store)
        return NULL;
    *store = (struct store){allocated(strdup(path), err), access, .salvage = salvage,
                            .context = context};
    if (store->path && recognise(store, formats, err))
        return STEAL(store);
    if (store->path && err->code == ESTALE && was_renumbered(store) &&
        recognise(store, formats, err))
        return STEAL(store);
    /* A snapshot needs no lock and no rights to the WAL's index, but would see unfinished commits.
     */
    if (store->path && store->access == STORE_SHARED && err->cause != CAUSE_EMPTY &&
        err->code != EINTR) {
        store->access = STORE_FROZEN;
        if (recognise(store, formats, err))
            return STEAL(store);
    }
    if (err->cause == CAUSE_DAMAGED || err->cause == CAUSE_TRUNCATED)
        blame_writer(store, err);
    if (err->cause == CAUSE_DAMAGED && !salvage)
        error_remedy(err, "restore it from a copy");
    error_at(err, path);
    return NULL;
}

struct store *store_open_among(const struct format *const *formats, const char *path,
                               enum store_access access, const void *context, struct error *err)
{
    return open_as(formats, path, access, false, context, err);
}

struct store *store_open(const char *path, enum store_access access, struct error *err)
{
    return open_as(store_formats, path, access, false, NULL, err);
}

struct store *store_snapshot(const char *path, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, err);
    return real ? store_open(real, STORE_FROZEN, err) : NULL;
}

struct store *store_salvage(const char *path, struct error *err)
{
    return open_as(store_formats, path, STORE_FROZEN, true, NULL, err);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    close_format(store);
    free(store->path);
    free(store);
}

void store_retire(struct store *store)
{
    if (is_shared(store))
        store->format->retire(store);
}

enum store_change store_check(struct store *store)
{
    lock_check_io();
    if (is_shared(store))
        return store->format->check(store);
    return is_unchanged(store) ? STORE_SAME : STORE_REPLACED;
}

const char *store_path(const struct store *store)
{
    return store->path;
}

const struct store_traits *store_traits(const struct store *store)
{
    return &store->format->traits;
}

const struct stamp *store_stamp(const struct store *store)
{
    return &store->opened;
}

bool store_is_shared(const struct store *store)
{
    return is_shared(store);
}

/* Completes the error of a failed read. A snapshot takes no locks, so it can meet a writer. */
static bool explain(const struct store *store, struct error *err)
{
    if (!is_shared(store) && (err->code == EIO || err->code == ESTALE) &&
        !blame_writer(store, err) && err->code == ESTALE)
        error_set(err, EIO, NULL, "damaged database (its index and its table disagree)");
    if (error_has_reason(err))
        error_at(err, store->path);
    return false;
}

bool store_scan(struct store *store, store_visitor *visit, void *context, struct error *err)
{
    lock_check_io();
    return store->format->scan(store, visit, context, err) || explain(store, err);
}

bool store_scan_after(struct store *store, int64_t after, store_visitor *visit, void *context,
                      struct error *err)
{
    lock_check_io();
    if (!store->format->scan_after)
        return refuse(err, ENOTSUP);
    return store->format->scan_after(store, after, visit, context, err) || explain(store, err);
}

size_t store_estimate(struct store *store)
{
    return store->format->estimate ? store->format->estimate(store) : 0;
}

bool store_check_integrity(struct store *store, damage_visitor *visit, void *context,
                           struct error *err)
{
    return !store->format->check_integrity ||
           store->format->check_integrity(store, visit, context, err);
}

static bool was_written_in_place(const struct store *store)
{
    struct stamp now;
    return !is_shared(store) && stamp_take(store->path, &now) &&
           stamp_same_file(&now, &store->opened) && !stamp_equal(&now, &store->opened);
}

static bool read_row(struct store *store, const struct store_key *key, bool with_bytes,
                     struct blob *blob, struct error *err)
{
    lock_check_io();
    *blob = (struct blob){0};
    if (!store->format->read(store, key, with_bytes, blob, err))
        return explain(store, err);
    /* With no md5 to tell, bytes that were read during someone's write would pass for whole. */
    if (!blob->info.hashed && was_written_in_place(store))
        return refuse(err, ESTALE);
    /* Nobody reads an empty file, so this damage has to be caught without decoding. */
    const struct object_info *info = &blob->info;
    if (info->size == 0 && info->hashed && !md5_equal(info->md5, md5_of(span_of(""))))
        return fail(err, EIO, "its blob is empty") || explain(store, err);
    return true;
}

bool store_measure(struct store *store, const struct store_key *key, struct object_info *info,
                   struct error *err)
{
    struct blob blob;
    bool found = read_row(store, key, false, &blob, err);
    *info = blob.info;
    return found;
}

bool store_fetch(struct store *store, const struct store_key *key, struct blob *blob,
                 struct error *err)
{
    return read_row(store, key, true, blob, err);
}

static bool decode(struct store *store, const struct blob *blob, bool quickly,
                   struct buffer *object, struct error *err)
{
    if (store->format->decode
            ? !store->format->decode(store, blob, object, err)
            : !codec_decode(blob->codec, buffer_span(&blob->bytes), blob->info.size, object, err))
        return explain(store, err);
    bool checked = blob->checked || (quickly && store->format->has_checksum_of &&
                                     store->format->has_checksum_of(blob, buffer_span(object)));
    if (blob->info.hashed && !checked && !md5_equal(md5_of(buffer_span(object)), blob->info.md5))
        return fail(err, EIO, "its bytes do not match their md5") || explain(store, err);
    return true;
}

bool store_decode(struct store *store, const struct blob *blob, struct buffer *object,
                  struct error *err)
{
    return decode(store, blob, false, object, err);
}

bool store_decode_quickly(struct store *store, const struct blob *blob, struct buffer *object,
                          struct error *err)
{
    return decode(store, blob, true, object, err);
}

bool store_is_open_here(const struct stamp *file)
{
    return lock_holder_exists(file);
}

uint64_t store_key_digest(const struct store_key *key)
{
    return digest_of(key->args, digest_of(key->name, digest_of(key->arch, 0)));
}
