#include "base/directory.h"
#include "base/filesystem.h"
#include "base/path.h"

#include "sandbox.h"

#include <sys/stat.h>

static void check(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static void paths_split_and_join_at_the_root_too(void **state)
{
    (void)state;
    check(path_join("/", "a"), "/a");
    check(path_join("/a", "b"), "/a/b");
    check(path_directory("/a"), "/");
    check(path_directory("/a/b"), "/a");
    check(path_directory("a"), ".");
    assert_string_equal(path_base("/a/b"), "b");
    assert_string_equal(path_base("b"), "b");
}

static void absolute_folds_only_what_links_cannot_change(void **state)
{
    (void)state;
    sandbox_run("mkdir here");
    assert_int_equal(chdir("here"), 0);
    check(path_absolute("."), sandbox_path("here"));
    check(path_absolute("./../a//b/./"), sandbox_path("a/b"));
    check(path_absolute("link/../a"), sandbox_path("here/link/../a"));
    check(path_absolute("/../.."), "/");
}

static void under_compares_whole_names(void **state)
{
    (void)state;
    assert_true(path_is_under("/mnt/k", "/mnt/k"));
    assert_true(path_is_under("/mnt/k/a", "/mnt/k/"));
    assert_true(path_is_under("/a", "/"));
    assert_false(path_is_under("/mnt/k2", "/mnt/k"));
    assert_false(path_is_under("/mnt", NULL));
}

static void extensions_match_in_any_case(void **state)
{
    (void)state;
    assert_true(path_has_extension("a.KdB", ".kdb"));
    assert_false(path_has_extension("a.ukdb", ".kdb"));
    assert_false(path_has_extension("db", ".kdb"));
}

static void a_missing_local_path_is_not_networked(void **state)
{
    (void)state;
    assert_null(filesystem_network_kind("/proc/no/such"));
}

static void directories_are_made_through_links(void **state)
{
    (void)state;
    struct error err;
    sandbox_run("mkdir real; ln -s real link; touch file");
    assert_true(directory_make("link/a/b", &err));
    assert_true(directory_make("link/a/b", &err));
    assert_true(directory_sync("real/a/b", &err));
    assert_false(directory_make("file/a", &err));
    assert_contains(error_message(&err).text, "file/a: cannot make the directory: Not a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_split_and_join_at_the_root_too),
        SANDBOXED(absolute_folds_only_what_links_cannot_change),
        cmocka_unit_test(under_compares_whole_names),
        cmocka_unit_test(extensions_match_in_any_case),
        cmocka_unit_test(a_missing_local_path_is_not_networked),
        SANDBOXED(directories_are_made_through_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
