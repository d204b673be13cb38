#include "store/sqlite/newfile.h"

#include "base/path.h"
#include "base/text.h"
#include "store/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#define PARTIALS_MAX 256

/* A temporary name. These are static, so that a signal handler may read them at any moment. */
static struct partial {
    atomic_bool taken, armed;
    pid_t process;
    int directory;
    char name[sizeof NEWFILE_PARTIAL_PREFIX NEWFILE_PARTIAL_SUFFIX + 16];
} partials[PARTIALS_MAX];

struct newfile {
    char *path;
    int directory, fd;
    char by_descriptor[32];  /* the file's name under /proc */
    struct partial *partial; /* NULL while the file has no name, or has its own */
    sqlite3 *db;
    bool sealed;
};

static bool fail_writing(const struct newfile *file, struct error *err)
{
    error_set_errno(err, file->path, "cannot write it");
    err->cause = CAUSE_OUTPUT;
    return false;
}

static bool fail_sql(const struct newfile *file, struct error *err)
{
    int code = 0;
    if (!file->db || sqlite3_errcode(file->db) == SQLITE_NOMEM)
        return fail_memory(err);
    if (sqlite3_errcode(file->db) == SQLITE_IOERR)
        sqlite3_file_control(file->db, "main", SQLITE_FCNTL_LAST_ERRNO, &code);
    error_set(err, code ? code : EIO, file->path, "cannot write it: %s",
              code ? strerror(code) : sqlite3_errmsg(file->db));
    err->cause = CAUSE_OUTPUT;
    return false;
}

static void delete_partials(int number)
{
    for (size_t i = 0; i < PARTIALS_MAX; i++)
        if (partials[i].armed && partials[i].process == getpid())
            unlinkat(partials[i].directory, partials[i].name, 0);
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGXFSZ};
    const struct sigaction ours = {.sa_handler = delete_partials, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction present;
        if (sigaction(fatal[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            sigaction(fatal[i], &ours, NULL);
    }
}

/* The name is random, since other machines may write to the same directory. Sets errno. */
static bool choose_partial(struct newfile *file)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return false;
    for (struct partial *partial = partials; partial < partials + PARTIALS_MAX; partial++) {
        if (atomic_exchange(&partial->taken, true))
            continue;
        partial->process = getpid();
        partial->directory = file->directory;
        snprintf(partial->name, sizeof partial->name,
                 NEWFILE_PARTIAL_PREFIX "%016" PRIx64 NEWFILE_PARTIAL_SUFFIX, random);
        partial->armed = true;
        file->partial = partial;
        catch_signals();
        return true;
    }
    errno = EMFILE;
    return false;
}

static void forget_partial(struct newfile *file)
{
    file->partial->armed = false;
    STEAL(file->partial)->taken = false;
}

/* Sets errno. */
static bool create_file(struct newfile *file, mode_t mode)
{
    file->fd = openat(file->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    snprintf(file->by_descriptor, sizeof file->by_descriptor, "/proc/self/fd/%d", file->fd);
    if (file->fd >= 0 && access(file->by_descriptor, F_OK) == 0)
        return true;
    cleanup_close(&file->fd);
    file->fd = choose_partial(file) ? openat(file->directory, file->partial->name,
                                             O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)
                                    : -1;
    return file->fd >= 0;
}

static bool open_file(struct newfile *file, struct newfile_rights rights, struct error *err)
{
    AUTO_FREE char *directory = allocated(path_directory(file->path), err);
    if (!directory)
        return false;
    file->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file->directory < 0 || !create_file(file, rights.mode ? rights.mode & 0700 : 0666))
        return fail_writing(file, err);
    /* EINVAL is a group that this user namespace does not know. */
    if (rights.has_group && fchown(file->fd, (uid_t)-1, rights.group) != 0 && errno != EPERM &&
        errno != EINVAL)
        return fail_writing(file, err);
    return !rights.mode || fchmod(file->fd, rights.mode) == 0 || errno == EPERM ||
           fail_writing(file, err);
}

static bool open_database(struct newfile *file, unsigned page_size, const char *schema,
                          struct error *err)
{
    AUTO_FREE char *start = text_format("PRAGMA page_size=%u; PRAGMA journal_mode=OFF;"
                                        "PRAGMA temp_store=MEMORY; PRAGMA cache_size=-8192;"
                                        "BEGIN; %s",
                                        page_size, schema);
    return allocated(start, err) &&
           ((newfile_vfs_open(file->fd, &file->db) == SQLITE_OK &&
             sqlite3_exec(file->db, start, NULL, NULL, NULL) == SQLITE_OK) ||
            fail_sql(file, err));
}

struct newfile *newfile_begin(const char *path, struct newfile_rights rights, unsigned page_size,
                              const char *schema, struct error *err)
{
    struct newfile *file = allocated(malloc(sizeof *file), err);
    if (!file)
        return NULL;
    *file = (struct newfile){.path = allocated(strdup(path), err), .directory = -1, .fd = -1};
    if (file->path && open_file(file, rights, err) && open_database(file, page_size, schema, err))
        return file;
    newfile_close(file);
    return NULL;
}

sqlite3_stmt *newfile_prepare(struct newfile *file, const char *sql, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_sql(file, err);
    return statement;
}

bool newfile_step(struct newfile *file, sqlite3_stmt *statement, struct error *err)
{
    bool done = sqlite3_step(statement) == SQLITE_DONE || fail_sql(file, err);
    sql_reset(&statement);
    return done;
}

bool newfile_seal(struct newfile *file, struct error *err)
{
    if (file->sealed)
        return true;
    if (sqlite3_exec(file->db, "COMMIT", NULL, NULL, NULL) != SQLITE_OK)
        return fail_sql(file, err);
    file->sealed = fsync(file->fd) == 0;
    return file->sealed || fail_writing(file, err);
}

static bool link_as(const struct newfile *file, const char *name)
{
    return linkat(AT_FDCWD, file->by_descriptor, file->directory, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Sets errno. */
static bool give_name(struct newfile *file)
{
    const char *name = path_base(file->path);
    if (!file->partial) {
        if (link_as(file, name))
            return true;
        /* Only a rename replaces a file. */
        if (errno != EEXIST || !choose_partial(file) || !link_as(file, file->partial->name))
            return false;
    }
    /* Some distributed filesystems show a file's bytes to other machines only once it is closed. */
    if (close(steal_fd(&file->fd)) != 0 ||
        renameat(file->directory, file->partial->name, file->directory, name) != 0)
        return false;
    forget_partial(file);
    return true;
}

bool newfile_finish(struct newfile *file, struct error *err)
{
    return newfile_seal(file, err) &&
           ((give_name(file) && path_sync_at(file->directory)) || fail_writing(file, err));
}

void newfile_close(struct newfile *file)
{
    if (!file)
        return;
    for (sqlite3_stmt *statement; file->db && (statement = sqlite3_next_stmt(file->db, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(file->db);
    cleanup_close(&file->fd);
    if (file->partial) {
        unlinkat(file->directory, file->partial->name, 0);
        forget_partial(file);
    }
    cleanup_close(&file->directory);
    free(file->path);
    free(file);
}

const char *newfile_path(const struct newfile *file)
{
    return file->path;
}
