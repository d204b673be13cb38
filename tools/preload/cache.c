#include "preload/cache.h"

#include "base/log.h"
#include "base/md5.h"
#include "base/stem.h"
#include "base/text.h"
#include "base/use.h"
#include "preload/audit.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>

/* libstdc++ assumes that any string has room for as much as its short ones, which is 15 bytes. */
#define CAPACITY_MIN 16
/* SQLite's limit, so no store has a larger kernel. */
#define CODE_MAX INT_MAX
#define NAME_ATTEMPTS 8

/* A kernel's path, and the lengths of the two directories in it. */
struct place {
    struct buffer name; /* the key's */
    struct buffer path;
    int arch_size;
    int directory_size;
};

static void place_free(struct place *place)
{
    buffer_free(&place->path);
    buffer_free(&place->name);
}

static void restore_errno(const int *saved)
{
    errno = *saved;
}

#define KEEP_ERRNO AUTO(restore_errno) __attribute__((unused)) int saved_errno = errno

/* Every spelling that some MIOpen takes as true. */
static bool is_enabled(const char *variable)
{
    static const char *const spellings[] = {"1", "yes", "true", "on", "enable", "enabled"};
    const char *value = getenv(variable);
    for (size_t i = 0; value && i < COUNT_OF(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0)
            return true;
    return false;
}

static void report(const char *event, const struct place *place, int code)
{
    char scratch[128];
    if (is_enabled("KDBFS_LOG"))
        log_info("kdbfs: %s %s%s%s", event, place->path.data, code ? ": " : "",
                 code ? strerror_r(code, scratch, sizeof scratch) : "");
}

/* MIOpen's own LoadBinary does not run after a hit, so its log would lack the key. */
static void log_hit(const struct request *request, const struct place *place)
{
    const char *level = getenv("MIOPEN_LOG_LEVEL");
    if (!level || level[0] < '6' || level[0] > '7' || level[1])
        return;
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_text(&line, "kdbfs: Successfully loaded binary for: ");
    buffer_add(&line, buffer_span(&place->name));
    buffer_add_text(&line, "; args: ");
    buffer_add(&line, request->args);
    buffer_add_text(&line, "\n");
    if (!line.failed)
        fwrite(line.data, 1, line.size, stderr);
}

static bool is_one_name(struct span arch)
{
    return arch.size > 0 && arch.size <= NAME_MAX && arch.data[0] != '.' &&
           !memchr(arch.data, '/', arch.size) && !memchr(arch.data, '\0', arch.size);
}

static bool find_place(const struct request *request, struct place *place)
{
    const char *mount = getenv("KDBFS_MOUNT");
    if (!mount || !mount[0] || is_enabled("MIOPEN_DISABLE_CACHE") || !is_one_name(request->arch))
        return false;
    char arch[NAME_MAX + 1];
    *(char *)mempcpy(arch, request->arch.data, request->arch.size) = '\0';

    struct buffer *name = &place->name;
    if (request->is_text)
        buffer_add_text(name, md5_format(md5_of(request->source)).text);
    else
        buffer_add(name, request->source);
    buffer_add_text(name, ".o");

    buffer_printf(&place->path, "%s/.miopen/cache/%s", mount, arch);
    place->arch_size = (int)place->path.size;
    buffer_printf(&place->path, "/%s", md5_format(md5_of_args(arch, request->args)).text);
    place->directory_size = (int)place->path.size;
    buffer_printf(&place->path, "/%s", stem_to_cache_name(stem_of(buffer_span(name)).text).text);
    return !name->failed && !place->path.failed;
}

/* Asks for one byte too many, so that a file which has grown meanwhile is not taken for whole. */
static bool read_exactly(int fd, char *out, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(fd, out + done, size + 1 - done, (off_t)done);
        if (count < 0 && errno != EINTR)
            return false;
        if (count == 0)
            break;
        done += count < 0 ? 0 : (size_t)count;
    }
    errno = ESTALE;
    return done == size;
}

static bool read_kernel(const char *path, const struct host *host, size_t header,
                        struct loaded *loaded)
{
    AUTO_CLOSE int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    /* Not fstat, which glibc has had as a symbol only since 2.33. */
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size < 0)
        return false;
    if (size == 0 || size > CODE_MAX) {
        errno = size ? EFBIG : ENOENT;
        return false;
    }
    loaded->size = (size_t)size;
    loaded->capacity = size < CAPACITY_MIN ? CAPACITY_MIN : loaded->size;
    char *memory = host_allocate(host, header + loaded->capacity + 1);
    if (!memory) {
        errno = ENOMEM;
        return false;
    }
    loaded->code = memory + header;
    if (read_exactly(fd, loaded->code, loaded->size)) {
        loaded->code[size] = '\0';
        return true;
    }
    KEEP_ERRNO;
    host_free(host, memory);
    return false;
}

/* A write past this limit would kill the program with SIGXFSZ. */
static bool may_write(size_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

/* Under kdb run. */
static void note_use(const struct request *request, const struct place *place)
{
    const char *records = getenv(AUDIT_RECORDS);
    AUTO_FREE char *path =
        records && may_write(INT64_MAX) ? text_format("%s/" USE_FILE, records) : NULL;
    AUTO_CLOSE int fd = path ? open(path, USE_FLAGS, USE_MODE) : -1;
    uint64_t digest =
        use_digest(place->name.data, place->name.size, request->args.data, request->args.size);
    if (fd >= 0 && write(fd, &digest, sizeof digest) < 0)
        report("not noted", place, errno);
}

bool cache_load(const struct request *request, const struct host *host, size_t header,
                struct loaded *loaded)
{
    KEEP_ERRNO;
    AUTO(place_free) struct place place = {0};
    if (!find_place(request, &place))
        return false;
    bool hit = read_kernel(place.path.data, host, header, loaded);
    report(hit ? "hit" : "miss", &place, hit || errno == ENOENT ? 0 : errno);
    if (hit) {
        log_hit(request, &place);
        note_use(request, &place);
    }
    return hit;
}

static bool make_directory(const struct place *place, int size)
{
    AUTO_FREE char *path = strndup(place->path.data, (size_t)size);
    return path && (mkdir(path, 0777) == 0 || errno == EEXIST);
}

/* Containers repeat each other's process IDs, hence the clock; O_EXCL settles what is left. */
static int create_temporary(const struct place *place, size_t cu, struct buffer *path)
{
    static atomic_uint serial;
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        buffer_resize(path, 0);
        buffer_printf(path, "%.*s/" CU_HINT_PREFIX "%zu.%d-%u-%ld", place->arch_size,
                      place->path.data, cu, getpid(), serial++, now.tv_nsec);
        if (path->failed) {
            errno = ENOMEM;
            return -1;
        }
        int fd = open(path->data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0)
            return fd;
        if (errno == ENOENT ? !make_directory(place, place->arch_size)
                            : errno != EEXIST && errno != EINTR)
            break;
    }
    return -1;
}

static bool write_all(int fd, struct span bytes)
{
    if (!may_write(bytes.size)) {
        errno = EFBIG;
        return false;
    }
    while (bytes.size) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.size));
        if (count <= 0)
            return false;
        bytes = span_skip(bytes, (size_t)count);
    }
    return true;
}

/* Args that an attribute cannot hold are left out: the file is then a draft, but still a hit. */
static bool set_args(int fd, struct span args)
{
    return TEMP_FAILURE_RETRY(fsetxattr(fd, "user.kdb.args", args.data, args.size, 0)) == 0 ||
           errno == E2BIG || errno == ENOTSUP || errno == ENOSPC || errno == ERANGE;
}

/* The mount stores the bytes on close, so that is where a full disk shows. */
static bool fill_and_close(int fd, struct span code, struct span args)
{
    AUTO_CLOSE int open_fd = fd;
    return write_all(fd, code) && set_args(fd, args) && close(steal_fd(&open_fd)) == 0;
}

static bool write_kernel(const struct request *request, const struct place *place, struct span code)
{
    AUTO_BUFFER struct buffer temporary = {0};
    int fd = create_temporary(place, request->cu, &temporary);
    bool saved = fd >= 0 && fill_and_close(fd, code, request->args) &&
                 make_directory(place, place->directory_size) &&
                 rename(temporary.data, place->path.data) == 0;
    report(saved ? "saved" : "not saved", place, saved ? 0 : errno);
    if (fd >= 0 && !saved)
        unlink(temporary.data);
    return saved;
}

bool cache_save(const struct request *request, struct span code)
{
    KEEP_ERRNO;
    AUTO(place_free) struct place place = {0};
    return code.size > 0 && find_place(request, &place) && write_kernel(request, &place, code);
}
