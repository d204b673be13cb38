#include "source/userdb.h"

#include "sandbox.h"

static struct userdb *userdb;
static struct error err;

static struct userdb *try_to_open(const char *path)
{
    return userdb_open(&(struct userdb_config){.path = path, .mountpoint = sandbox_path("mnt")},
                       &err);
}

static void open_userdb(const char *path)
{
    userdb_close(userdb);
    userdb = try_to_open(path);
    if (!userdb)
        fail_msg("%s", error_message(&err).text);
}

static const char *refusal(const char *path)
{
    assert_null(try_to_open(path));
    return words_of(&err);
}

#define assert_files(names) assert_string_equal(sandbox_names(userdb_files(userdb)), names)

/* What the mount does before a write. */
static bool create(void)
{
    userdb_refresh(userdb);
    AUTO_FREE char *path = userdb_path_for(userdb, &(struct target){"gfx942", 304});
    bool created = userdb_create(path, &err);
    userdb_refresh(userdb);
    return created;
}

static void a_directory_is_made_and_filled(void **state)
{
    (void)state;
    open_userdb("a/b");
    sandbox_run("touch a/b/system.kdb");
    assert_null(userdb_only_file(userdb));
    assert_true(create());
    assert_files("a/b/gfx942130.ukdb");
    sandbox_run("echo rows > a/b/gfx942130.ukdb");
    assert_true(create());
    sandbox_run("grep -q rows a/b/gfx942130.ukdb");
}

static void one_file_is_made_at_the_first_write(void **state)
{
    (void)state;
    open_userdb("d/mine.ukdb");
    assert_string_equal(userdb_only_file(userdb), sandbox_path("d/mine.ukdb"));
    assert_string_equal(userdb_directory(userdb), sandbox_path("d"));
    assert_files("");
    assert_true(create());
    sandbox_run("touch d/other.ukdb");
    assert_false(userdb_refresh(userdb));
    assert_files("d/mine.ukdb");
}

static void a_deleted_cache_comes_back_in_the_same_version(void **state)
{
    (void)state;
    sandbox_run("mkdir -p c/3.1.0; touch c/3.1.0/old.ukdb");
    open_userdb("c");
    sandbox_run("rm -r c");
    assert_true(userdb_refresh(userdb));
    assert_files("");
    assert_true(create());
    assert_files("c/3.1.0/gfx942130.ukdb");
}

static void a_later_version_directory_takes_over_for_good(void **state)
{
    (void)state;
    open_userdb("c");
    assert_true(create());
    sandbox_run("sleep 0.05; mkdir c/3.2.0");
    assert_true(create());
    assert_files("c/3.2.0/gfx942130.ukdb");
    assert_int_equal(sandbox_logged("c/gfx942130.ukdb: left out"), 1);
    sandbox_run("sleep 0.05; echo checkpoint >> c/gfx942130.ukdb");
    open_userdb("c");
    assert_files("c/3.2.0/gfx942130.ukdb");
    sandbox_run("mkdir c/3.3.0");
    assert_true(create());
    assert_files("c/3.3.0/gfx942130.ukdb");
}

static void databases_stand_beside_an_older_version_directory(void **state)
{
    (void)state;
    sandbox_run("mkdir -p c/1.0.0; touch c/1.0.0/a.ukdb c/b.ukdb");
    open_userdb("c");
    assert_files("c/b.ukdb");
}

static void check_count(struct target target, unsigned store_cu, enum cu_origin origin, unsigned cu)
{
    assert_int_equal(userdb_choose_cu(userdb, store_cu, &target), origin);
    assert_int_equal(target.cu, cu);
}

static void the_count_comes_from_the_best_source(void **state)
{
    (void)state;
    sandbox_run("touch -d 2020-01-01 gfx942130.ukdb; touch -d 2021-01-01 gfx942e4.ukdb\n"
                "touch gfx942.ukdb gfx942_xnack50.ukdb 'gfx94250 (1).ukdb' gfx600.ukdb");
    open_userdb(".");
    check_count((struct target){"gfx942", 7}, 1, CU_GIVEN, 7);
    check_count((struct target){"gfx942", 0}, 1, CU_EXISTING_FILE, 228);
    check_count((struct target){"gfx600", 0}, 32, CU_GUESSED, 32);
    check_count((struct target){"gfx600", 0}, 0, CU_NONE, 0);
}

static void wrong_places_are_refused(void **state)
{
    (void)state;
    sandbox_run("mkdir mnt; ln -s mnt/x link; mkfifo pipe; touch file");
    assert_contains(refusal("mnt/cache"), "under the mount point");
    assert_contains(refusal("link/a.ukdb"), "under the mount point");
    assert_contains(refusal("pipe"), "not a regular file");
    assert_contains(refusal("file/cache"), "cannot make the directory");
    open_userdb("c");
    sandbox_run("rmdir c; ln -s mnt c");
    assert_false(create());
    sandbox_run("rmdir mnt");
}

static void ones_own_links_are_followed(void **state)
{
    (void)state;
    sandbox_run("mkdir d v; ln -s d c; ln -s ../v d/3.1.0; ln -s ../real v/gfx942130.ukdb");
    open_userdb("c");
    assert_true(create());
    assert_files("c/3.1.0/gfx942130.ukdb");
    const struct source_file *file = userdb_files(userdb)->items[0];
    assert_string_equal(file->real, sandbox_path("real"));
}

static void what_root_makes_belongs_to_the_user(void **state)
{
    (void)state;
    sandbox_needs_root();
    sandbox_run("mkdir -p u closed/u; chown 4242:4243 u closed/u; chmod 700 closed");
    open_userdb("u/a/b");
    assert_true(create());
    open_userdb("closed/u/a/b.ukdb");
    assert_true(create());
    sandbox_run("test $(find u closed/u -uid 4242 -gid 4243 | wc -l) = 7");
}

static void root_follows_no_link_of_the_user(void **state)
{
    (void)state;
    sandbox_needs_root();
    sandbox_run("mkdir u private; touch private/a.ukdb private/b u/wal.ukdb; cd u\n"
                "ln -s ../private dir; ln -s ../private 3.1.0; ln ../private/a.ukdb hard.ukdb\n"
                "ln -s ../private/new gfx942130.ukdb; ln ../private/b wal.ukdb-wal\n"
                "chown -h 4242 . dir 3.1.0 gfx942130.ukdb");
    assert_contains(refusal("u/dir/cache"), "another user's link");
    assert_contains(refusal("u/gfx942130.ukdb"), "another user's link");
    assert_contains(refusal("u/hard.ukdb"), "hard link");
    open_userdb("u");
    assert_false(create());
    assert_files("");
    assert_int_equal(sandbox_logged("warning"), 4);
    sandbox_run("test $(ls private | wc -l) = 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_directory_is_made_and_filled),
        SANDBOXED(one_file_is_made_at_the_first_write),
        SANDBOXED(a_deleted_cache_comes_back_in_the_same_version),
        SANDBOXED(a_later_version_directory_takes_over_for_good),
        SANDBOXED(databases_stand_beside_an_older_version_directory),
        SANDBOXED(the_count_comes_from_the_best_source),
        SANDBOXED(wrong_places_are_refused),
        SANDBOXED(ones_own_links_are_followed),
        SANDBOXED(what_root_makes_belongs_to_the_user),
        SANDBOXED(root_follows_no_link_of_the_user),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    userdb_close(userdb);
    return failures;
}
