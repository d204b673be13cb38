#include "source/source.h"

#include "sandbox.h"

static struct source *source;
static struct error err;

static void open_source(const char *text)
{
    source_close(source);
    source = sandbox_source(text, &err);
    if (!source)
        fail_msg("%s", error_message(&err).text);
}

static const char *refusal(const char *text)
{
    assert_null(sandbox_source(text, &err));
    return words_of(&err);
}

#define assert_files(names) assert_string_equal(sandbox_names(source_files(source)), names)

/* Runs a command, after which one refresh must see a change and the next none. */
static void change(const char *command)
{
    sandbox_run(command);
    assert_true(source_refresh(source, false));
    assert_false(source_refresh(source, false));
}

static void stores_come_in_order_of_precedence_and_once(void **state)
{
    (void)state;
    sandbox_run("mkdir d d/sub.kdb; touch x:y; cd d; ln -s a.kdb link.kdb\n"
                "touch a.kdb B.KDB z.ukdb z.ukdb-wal c.kdb.bz2 c.kdb.zst c.kdbz t.db t.db.bz2 "
                "rocfft_kernel_cache_gfx942.db");
    open_source("x\\:y::d/:d/a.kdb");
    assert_files("x:y d/z.ukdb d/B.KDB d/a.kdb d/c.kdb.bz2 d/c.kdb.zst d/c.kdbz "
                 "d/rocfft_kernel_cache_gfx942.db");
    const struct source_file *found = source_files(source)->items[2];
    const struct source_file *also_named = source_files(source)->items[3];
    assert_false(found->named);
    assert_true(also_named->named);
    assert_int_equal(source_directories(source)->count, 1);
    assert_string_equal(source_directories(source)->items[0], sandbox_path("d"));
}

static void the_first_user_database_gives_the_default_userdb(void **state)
{
    (void)state;
    sandbox_run("mkdir -p c/3.1.0; touch c/3.1.0/a.ukdb s.kdb u.ukdb; echo x | bzip2 > z.ukdb");
    open_source("s.kdb:z.ukdb");
    assert_null(source_default_userdb(source));
    open_source("s.kdb:u.ukdb:c");
    assert_string_equal(source_default_userdb(source), sandbox_path("u.ukdb"));
    open_source("c:u.ukdb");
    assert_string_equal(source_default_userdb(source), sandbox_path("c"));
}

static void each_wrong_part_has_its_own_message(void **state)
{
    (void)state;
    sandbox_run("mkfifo pipe; ln -s gone dangling; ln -s loop loop; touch secret; chmod 0 secret");
    assert_contains(refusal("gone"), "/gone: no such file");
    assert_contains(refusal("dangling"), "/dangling: links to");
    assert_contains(refusal("loop"), "form a loop");
    assert_contains(refusal("pipe"), "/pipe: is a pipe");
    assert_contains(refusal("/dev/null"), "/dev/null: is a device");
    assert_contains(refusal(":"), "SOURCE is empty");
    assert_true(geteuid() != 0 || seteuid(STRANGER) == 0);
    assert_contains(refusal("secret"), "/secret: permission denied");
}

static void changes_are_followed(void **state)
{
    (void)state;
    sandbox_run("mkdir d; touch d/a.kdb n");
    open_source("n:d");
    assert_false(source_refresh(source, true));
    change("touch d/b.kdb");
    assert_files("n d/a.kdb d/b.kdb");
    change("echo commit > d/a.kdb-wal");
    change("echo more >> n");
    change("touch new; mv new d/a.kdb");
    change("rm -r d n");
    assert_files("");
    change("mkdir d; touch d/c.kdb n");
    assert_files("n d/c.kdb");
    assert_int_equal(sandbox_logged("\n"), 0);
}

static void a_settled_directory_is_still_followed(void **state)
{
    (void)state;
    sandbox_run("mkdir d v1 v2; ln -s v1 now; touch d/a.kdb d/p.kdbz v1/x.kdb v2/y.kdb; sleep 2.1");
    open_source("d:now");
    change("echo more >> d/a.kdb");
    sandbox_run("echo more >> d/p.kdbz");
    assert_false(source_refresh(source, false));
    assert_true(source_refresh(source, true));
    change("ln -sfn v2 now");
    change("rm d/p.kdbz");
    assert_files("d/a.kdb now/y.kdb");
}

static void unusable_names_in_a_directory_warn_once(void **state)
{
    (void)state;
    sandbox_run("mkdir d; mkfifo d/f.kdb; ln -s ../later d/l.kdb");
    open_source("d");
    change("touch later");
    assert_files("d/l.kdb");
    assert_int_equal(sandbox_logged("f.kdb: is not a regular file"), 1);
    assert_int_equal(sandbox_logged("l.kdb: links to"), 1);
}

static void the_version_written_last_is_chosen_and_kept(void **state)
{
    (void)state;
    sandbox_run("mkdir -p c/2.0.0 c/3.5.2. c/4.0.0; cd c; touch -d 2020-01-01 2.0.0/a.ukdb\n"
                "touch -d 2021-01-01 3.5.2./a.ukdb; echo commit > 2.0.0/a.ukdb-wal");
    open_source("c");
    sandbox_run("touch -d tomorrow c/3.5.2./a.ukdb; touch c/notes");
    assert_false(source_refresh(source, false));
    assert_files("c/2.0.0/a.ukdb");
    assert_int_equal(sandbox_logged("using 2.0.0"), 1);
    change("rm -r c/2.0.0");
    assert_files("c/3.5.2./a.ukdb");
    change("touch c/system.kdb");
    assert_files("c/system.kdb");
}

static void the_mount_point_is_never_entered(void **state)
{
    (void)state;
    sandbox_run("mkdir mnt d; touch mnt/a.kdb n; ln -s mnt/a.kdb link; ln -s mnt/../n through");
    static const char *const parts[] = {"mnt", "mnt/a.kdb", "link", "through"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_contains(refusal(parts[i]), "under the mount point");
    open_source("n:d");
    change("ln -s ../link d/l.kdb; ln -sf link n");
    assert_files("");
    assert_int_equal(sandbox_logged("under the mount point"), 2);
}

static void auto_prints_its_choice_and_waits_for_the_cache(void **state)
{
    (void)state;
    sandbox_run("mkdir -p r/share/miopen/db; touch r/share/miopen/db/s.kdb");
    setenv("ROCM_PATH", "r", 1);
    setenv("MIOPEN_SYSTEM_DB_PATH", "mnt/.miopen/db", 1);
    open_source("auto");
    assert_int_equal(sandbox_logged("r/share/miopen/db"), 1);
    assert_int_equal(sandbox_logged("home/.cache/miopen"), 1);
    assert_string_equal(source_default_userdb(source), sandbox_path("home/.cache/miopen"));
    change("mkdir -p ~/.cache/miopen/3.1.0; touch ~/.cache/miopen/3.1.0/u.ukdb");
    assert_files("home/.cache/miopen/3.1.0/u.ukdb r/share/miopen/db/s.kdb");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(stores_come_in_order_of_precedence_and_once),
        SANDBOXED(the_first_user_database_gives_the_default_userdb),
        SANDBOXED(each_wrong_part_has_its_own_message),
        SANDBOXED(changes_are_followed),
        SANDBOXED(a_settled_directory_is_still_followed),
        SANDBOXED(unusable_names_in_a_directory_warn_once),
        SANDBOXED(the_version_written_last_is_chosen_and_kept),
        SANDBOXED(the_mount_point_is_never_entered),
        SANDBOXED(auto_prints_its_choice_and_waits_for_the_cache),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    source_close(source);
    return failures;
}
