/* The store's interface: with a format that is not SQLite, and beside other users of the file. */
#include "base/interrupt.h"
#include "store/format.h"
#include "store/schema.h"
#include "store/sqlite/connection.h"
#include "store/sqlite/writer.h"
#include "store/store.h"

#include "sandbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

/* A toy format: the line "LINES", then "name args md5 object" on each line. */
#define LINES_MAGIC "LINES\n"

struct lines {
    char text[256];
    struct span rows;
};

static int lines_open_count;

static bool lines_probe(struct span head)
{
    return span_starts(head, LINES_MAGIC);
}

static bool lines_open(struct store *store, struct span head, struct error *err)
{
    struct lines *lines = store->state;
    lines_open_count++;
    if (head.size > sizeof lines->text)
        return fail_because(err, CAUSE_DAMAGED, EIO, "too many lines");
    memcpy(lines->text, head.data, head.size);
    lines->rows = span_skip((struct span){lines->text, head.size - 1}, strlen(LINES_MAGIC));
    return true;
}

static void lines_close(struct store *store)
{
    (void)store;
    lines_open_count--;
}

static bool lines_scan(struct store *store, store_visitor *visit, void *context, struct error *err)
{
    const struct lines *lines = store->state;
    for (struct span rest = lines->rows; rest.data;) {
        struct store_key key = {.id = rest.data - lines->rows.data};
        struct span line = span_split(&rest, '\n');
        key.name = span_split(&line, ' ');
        key.args = span_split(&line, ' ');
        if (!visit(context, &key, NULL, err))
            return false;
    }
    return true;
}

static bool lines_read(struct store *store, const struct store_key *key, bool with_bytes,
                       struct blob *blob, struct error *err)
{
    const struct lines *lines = store->state;
    struct span rest =
        span_skip(lines->rows, (size_t)key->id + key->name.size + key->args.size + 2);
    blob->info.hashed = md5_parse(span_split(&rest, ' '), &blob->info.md5);
    struct span object = span_split(&rest, '\n');
    blob->info.size = (uint32_t)object.size;
    if (with_bytes)
        buffer_add(&blob->bytes, object);
    return buffer_ok(&blob->bytes, err);
}

static const struct format lines_format = {
    .traits = {"a file of lines", .one_arch = true},
    .state_size = sizeof(struct lines),
    .probe = lines_probe,
    .open = lines_open,
    .close = lines_close,
    .scan = lines_scan,
    .read = lines_read,
};

extern const struct format miopen_format;

static struct store *open_lines(const char *name, enum store_access access, struct error *err)
{
    const struct format *const formats[] = {&miopen_format, &lines_format, NULL};
    return store_open_among(formats, sandbox_path(name), access, NULL, err);
}

struct transcript {
    struct store *store;
    struct buffer text;
};

/* Writes "name=object;", or the reason in the object's place. */
static bool transcribe(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    struct transcript *out = context;
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    bool read =
        store_fetch(out->store, key, &blob, err) && store_decode(out->store, &blob, &object, err);
    buffer_printf(&out->text, "%.*s=%s;", SPAN_BRIEF(key->name), read ? object.data : err->reason);
    return true;
}

static void a_format_need_not_be_sqlite(void **state)
{
    (void)state;
    sandbox_run("m=$(printf abc | md5sum | cut -c-32); "
                "printf 'LINES\\na.o -O1 %s abc\\nb.o -O2 %s abd\\n' $m $m > toy; chmod 640 toy");
    struct error err;
    struct store *store = open_lines("toy", STORE_SHARED, &err);
    assert_non_null(store);
    assert_ptr_equal(store_traits(store), &lines_format.traits);
    assert_false(store_is_shared(store));
    assert_int_equal(store_stamp(store)->mode & 0777, 0640);
    assert_int_equal(store_estimate(store), 0);
    assert_true(store_check_integrity(store, NULL, NULL, &err));

    struct transcript out = {.store = store};
    assert_true(store_scan(store, transcribe, &out, &err));
    assert_string_equal(out.text.data, "a.o=abc;b.o=its bytes do not match their md5;");
    assert_string_equal(err.path, sandbox_path("toy"));
    assert_true(store_error_is_damage(&err));
    buffer_free(&out.text);

    assert_int_equal(store_check(store), STORE_SAME);
    sandbox_run("echo more >> toy");
    assert_int_equal(store_check(store), STORE_REPLACED);
    store_retire(store);
    store_close(store);
    assert_int_equal(lines_open_count, 0);
}

static void a_format_that_fails_to_open_is_closed_and_the_file_named(void **state)
{
    (void)state;
    sandbox_run("(echo LINES; seq 200) > long; echo LINES > short");
    struct error err;
    assert_null(open_lines("long", STORE_FROZEN, &err));
    assert_contains(words_of(&err), "/long: too many lines; restore it");
    assert_null(open_lines("short", STORE_WRITABLE, &err));
    assert_contains(words_of(&err), "a file of lines, which cannot be a user database");
    assert_int_equal(lines_open_count, 0);
}

static struct store *must_open(const char *name, enum store_access access)
{
    struct error err;
    struct store *store = store_open(sandbox_path(name), access, &err);
    if (!store)
        fail_msg("%s", words_of(&err));
    return store;
}

static sqlite3 *connect_and_run(const char *name, const char *sql)
{
    sqlite3 *db;
    assert_int_equal(sqlite3_open(sandbox_path(name), &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    return db;
}

static int count_descriptors(void)
{
    struct dirent **names;
    int count = scandir("/proc/self/fd", &names, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return count;
}

static void opening_a_file_again_keeps_its_locks_and_piles_up_no_descriptors(void **state)
{
    (void)state;
    sandbox_store("a.ukdb", "-O1", span_of("code"));
    int at_first = count_descriptors();
    struct error err;
    struct store *writer = must_open("a.ukdb", STORE_WRITABLE);
    assert_true(store_begin(writer, false, &err));
    store_close(must_open("a.ukdb", STORE_FROZEN));
    store_close(must_open("a.ukdb", STORE_SHARED));
    int before = count_descriptors();
    for (int i = 0; i < 10; i++)
        store_close(must_open("a.ukdb", STORE_SHARED));
    assert_int_equal(count_descriptors(), before);

    int fd = open("a.ukdb", O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    assert_int_equal(fcntl(fd, F_OFD_GETLK, &lock), 0);
    assert_int_equal(lock.l_type, F_RDLCK);
    close(fd);
    store_close(writer);
    assert_int_equal(count_descriptors(), at_first);
}

static void a_database_whose_table_is_not_committed_is_empty(void **state)
{
    (void)state;
    sqlite3 *db = connect_and_run("a.ukdb", "PRAGMA journal_mode=WAL; BEGIN;" MIOPEN_TABLE_SQL);
    struct error err;
    for (enum store_access access = STORE_FROZEN; access <= STORE_WRITABLE; access++) {
        assert_null(store_open(sandbox_path("a.ukdb"), access, &err));
        assert_int_equal(err.cause, CAUSE_EMPTY);
    }
    sqlite3_close(db);
}

/* Outside WAL mode, a commit writes the header with the new size before the new pages. */
static void a_database_in_the_middle_of_a_commit_is_busy_and_not_truncated(void **state)
{
    (void)state;
    sandbox_store("a.ukdb", "-O1", span_of("code"));
    sandbox_run("truncate -s 4096 a.ukdb");
    struct error err;
    int fd = open("a.ukdb", O_RDWR | O_CLOEXEC);
    struct flock exclusive = {.l_type = F_WRLCK, .l_start = 1 << 30, .l_len = 512};
    assert_int_equal(fcntl(fd, F_OFD_SETLK, &exclusive), 0);
    for (enum store_access access = STORE_FROZEN; access <= STORE_WRITABLE; access++) {
        assert_null(store_open(sandbox_path("a.ukdb"), access, &err));
        assert_int_equal(err.code, EBUSY);
        assert_int_equal(err.cause, CAUSE_OTHER);
    }
    close(fd);
    assert_null(store_open(sandbox_path("a.ukdb"), STORE_SHARED, &err));
    assert_int_equal(err.cause, CAUSE_TRUNCATED);
}

static bool interrupt_third_sleep(void *sleeps)
{
    return ++*(int *)sleeps >= 3;
}

static void a_wait_for_a_lock_can_be_skipped_or_interrupted(void **state)
{
    (void)state;
    sandbox_store("a.ukdb", "-O1", span_of("code"));
    struct store *store = must_open("a.ukdb", STORE_WRITABLE);
    sqlite3 *db = connect_and_run("a.ukdb", "BEGIN EXCLUSIVE");
    int sleeps = 0;
    interrupt_watch(interrupt_third_sleep, &sleeps);
    struct error err;
    {
        STORE_NO_WAIT;
        assert_false(store_scan(store, NULL, NULL, &err));
        assert_int_equal(err.code, EBUSY);
        assert_int_equal(sleeps, 0);
    }
    assert_false(store_scan(store, NULL, NULL, &err));
    assert_int_equal(err.code, EINTR);
    assert_null(store_open(sandbox_path("a.ukdb"), STORE_WRITABLE, &err));
    assert_int_equal(err.code, EINTR);
    interrupt_watch(NULL, NULL);
    sqlite3_close(db);
    store_close(store);
}

static void one_statement_too_many_is_an_error(void **state)
{
    (void)state;
    sandbox_store("a.kdb", "-O1", span_of("code"));
    AUTO(cleanup_store) struct store *store = must_open("a.kdb", STORE_FROZEN);
    struct error err;
    AUTO(connection_close) struct connection *connection = connection_new(store, &err);
    static char sql[STATEMENTS_MAX + 1][sizeof "SELECT 1"];
    for (size_t i = 0; i <= STATEMENTS_MAX; i++) {
        memcpy(sql[i], "SELECT 1", sizeof sql[i]);
        assert_int_equal(sql_prepare(connection, sql[i], &err) != NULL, i < STATEMENTS_MAX);
    }
    assert_false(store_error_is_damage(&err));
}

static void a_new_mode_replaces_a_shared_store_even_beside_a_commit(void **state)
{
    (void)state;
    sandbox_store("a.ukdb", "-O1", span_of("code"));
    AUTO(cleanup_store) struct store *store = must_open("a.ukdb", STORE_WRITABLE);
    sqlite3_close(connect_and_run("a.ukdb", "DELETE FROM kern_db"));
    assert_int_equal(chmod("a.ukdb", 0600), 0);
    assert_int_equal(store_check(store), STORE_REPLACED);
}

static const char *during_sync;

/* Stands in for libc's, so that a command can run while SQLite syncs a.ukdb. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved. */
int fdatasync(int fd)
{
    struct stat synced, named;
    if (during_sync && fstat(fd, &synced) == 0 && stat("a.ukdb", &named) == 0 &&
        synced.st_ino == named.st_ino)
        sandbox_run(STEAL(during_sync));
    return (int)syscall(SYS_fdatasync, fd);
}

static struct store *open_and_commit(void)
{
    sandbox_store("a.ukdb", "-O1", span_of("code"));
    sandbox_store("other", "-O2", span_of("other code"));
    sqlite3_close(connect_and_run("a.ukdb", "PRAGMA journal_mode=WAL"));
    struct store *store = must_open("a.ukdb", STORE_WRITABLE);
    struct error err;
    struct store_key key = {.name = span_of("new.o"), .args = span_of("-O3")};
    assert_true(store_begin(store, false, &err) &&
                store_insert(store, &key, &(struct blob){0}, &err) && store_commit(store, &err));
    return store;
}

static void a_checkpoint_empties_the_wal_and_is_no_change(void **state)
{
    (void)state;
    AUTO(cleanup_store) struct store *store = open_and_commit();
    sqlite3 *reader = connect_and_run("a.ukdb", "BEGIN; SELECT * FROM kern_db");
    assert_false(store_checkpoint(store));
    sqlite3_close(reader);
    assert_true(store_checkpoint(store));
    sandbox_run("grep -q new.o a.ukdb && test ! -s a.ukdb-wal");
    assert_int_equal(store_check(store), STORE_SAME);
}

static void a_checkpoint_writes_nothing_into_a_copy_that_came_just_before(void **state)
{
    (void)state;
    AUTO(cleanup_store) struct store *store = open_and_commit();
    sandbox_run("cp other a.ukdb");
    assert_false(store_checkpoint(store));
    sandbox_run("cmp other a.ukdb");
}

static void a_copy_that_comes_while_a_checkpoint_syncs_is_seen(void **state)
{
    (void)state;
    AUTO(cleanup_store) struct store *store = open_and_commit();
    during_sync = "cp other a.ukdb";
    store_checkpoint(store);
    assert_null(during_sync);
    assert_int_equal(store_check(store), STORE_REPLACED);
}

static void a_database_that_is_removed_while_it_is_made_is_stale(void **state)
{
    (void)state;
    static const char *const removals[] = {"rm a.ukdb-journal", "rm a.ukdb*"};
    for (size_t i = 0; i < COUNT_OF(removals); i++) {
        sandbox_run("rm -f a.ukdb*; touch a.ukdb");
        during_sync = removals[i];
        struct error err;
        assert_false(store_prepare(sandbox_path("a.ukdb"), &err));
        assert_int_equal(err.code, ESTALE);
    }
}

/* The path was resolved before its owner swapped the link in. */
static void root_opens_nothing_through_a_link_that_is_planted_later(void **state)
{
    (void)state;
    sandbox_needs_root();
    sandbox_run("chmod 755 .; mkdir -m 700 secret; mkdir -p home/cache");
    sandbox_store("secret/a.ukdb", "-O1", span_of("secret"));
    sandbox_store("home/cache/a.ukdb", "-O1", span_of("code"));
    sandbox_run("chown -R 4242:4242 home");
    AUTO(cleanup_store) struct store *frozen = must_open("home/cache/a.ukdb", STORE_FROZEN);
    AUTO(cleanup_store) struct store *shared = must_open("home/cache/a.ukdb", STORE_WRITABLE);
    sandbox_run(
        "mv home/cache home/old; ln -s ../secret home/cache; chown -h 4242:4242 home/cache");

    AUTO_CLOSE int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    assert_true(inotify_add_watch(watch, "secret/a.ukdb", IN_OPEN) >= 0);
    struct error err;
    assert_null(connection_new(frozen, &err));
    assert_false(store_scan(shared, NULL, NULL, &err));
    for (enum store_access access = STORE_FROZEN; access <= STORE_WRITABLE; access++)
        assert_null(store_open(sandbox_path("home/cache/a.ukdb"), access, &err));
    char events[4096];
    assert_int_equal(read(watch, events, sizeof events), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_format_need_not_be_sqlite),
        SANDBOXED(a_format_that_fails_to_open_is_closed_and_the_file_named),
        SANDBOXED(opening_a_file_again_keeps_its_locks_and_piles_up_no_descriptors),
        SANDBOXED(a_database_whose_table_is_not_committed_is_empty),
        SANDBOXED(a_database_in_the_middle_of_a_commit_is_busy_and_not_truncated),
        SANDBOXED(a_wait_for_a_lock_can_be_skipped_or_interrupted),
        SANDBOXED(one_statement_too_many_is_an_error),
        SANDBOXED(a_new_mode_replaces_a_shared_store_even_beside_a_commit),
        SANDBOXED(a_checkpoint_empties_the_wal_and_is_no_change),
        SANDBOXED(a_checkpoint_writes_nothing_into_a_copy_that_came_just_before),
        SANDBOXED(a_copy_that_comes_while_a_checkpoint_syncs_is_seen),
        SANDBOXED(a_database_that_is_removed_while_it_is_made_is_stale),
        SANDBOXED(root_opens_nothing_through_a_link_that_is_planted_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
