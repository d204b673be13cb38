#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "source/source.h"

#include "sandbox.h"

#include <ftw.h>
#include <spawn.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/wait.h>

static const char *root;
static struct vector strings;
static FILE *real_stderr;
static char *log_text;
static size_t log_size;

static const char *keep(char *text)
{
    struct error err;
    assert_true(vector_adopt(&strings, text, &err));
    return text;
}

int sandbox_enter(void **state)
{
    (void)state;
    static const char *const variables[] = {"XDG_CACHE_HOME",
                                            "MIOPEN_SYSTEM_DB_PATH",
                                            "MIOPEN_CUSTOM_CACHE_DIR",
                                            "ROCM_PATH",
                                            "PYTHONPATH",
                                            "VIRTUAL_ENV",
                                            "CONDA_PREFIX"};
    char name[] = "/tmp/kdbfs-unit-XXXXXX";
    umask(022);
    if (!mkdtemp(name) || chmod(name, 0755) != 0 || chdir(name) != 0)
        return -1;
    root = keep(getcwd(NULL, 0));
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    setenv("HOME", sandbox_path("home"), 1);
    setenv("PATH", "/usr/bin:/bin", 1);
    resolve_avoid("");
    real_stderr = stderr;
    stderr = open_memstream(&log_text, &log_size);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int sandbox_leave(void **state)
{
    (void)state;
    fclose(stderr);
    stderr = real_stderr;
    free(log_text);
    int result =
        seteuid(getuid()) || chdir("/") || nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    vector_free_items(&strings);
    return result;
}

const char *sandbox_path(const char *name)
{
    return keep(path_join(root, name));
}

void sandbox_run(const char *command)
{
    const char *arguments[] = {"sh", "-ec", command, NULL};
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, "/bin/sh", NULL, NULL, (char **)arguments, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0)
        fail_msg("failed: %s", command);
}

void sandbox_store(const char *name, const char *args, struct span object)
{
    sqlite3 *db;
    sqlite3_stmt *insert;
    assert_int_equal(sqlite3_open(name, &db), SQLITE_OK);
    sqlite3_exec(db,
                 "PRAGMA synchronous = OFF; CREATE TABLE kern_db (id INTEGER PRIMARY KEY, "
                 "kernel_name TEXT, kernel_args TEXT, kernel_blob BLOB, kernel_hash TEXT, "
                 "uncompressed_size INT)",
                 NULL, NULL, NULL);
    sqlite3_prepare_v2(db, "INSERT INTO kern_db VALUES (NULL, 'a.cl.o', ?, ?, ?, 0)", -1, &insert,
                       NULL);
    struct md5_text hash = md5_format(md5_of(object));
    sqlite3_bind_text(insert, 1, args, -1, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 2, object.data, object.size, SQLITE_STATIC);
    sqlite3_bind_text(insert, 3, hash.text, -1, SQLITE_STATIC);
    assert_int_equal(sqlite3_step(insert), SQLITE_DONE);
    sqlite3_finalize(insert);
    sqlite3_close(db);
}

struct source *sandbox_source(const char *text, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    return source_spec_parse(&spec, text, err) ? source_open(&spec, sandbox_path("mnt"), err)
                                               : NULL;
}

const char *sandbox_names(const struct vector *files)
{
    struct buffer names = {0};
    buffer_add_text(&names, "");
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        assert_true(path_is_under(file->path, root));
        buffer_printf(&names, "%s%s", i ? " " : "", file->path + strlen(root) + 1);
    }
    return keep(names.data);
}

int sandbox_logged(const char *text)
{
    fflush(stderr);
    int count = 0;
    for (const char *at = log_text; (at = strstr(at, text)); at++)
        count++;
    return count;
}

void sandbox_needs_root(void)
{
    if (geteuid() != 0) {
        print_message("this test needs root\n");
        skip();
    }
}
