#include "source/source.h"

#include "sandbox.h"

#include <sys/stat.h>

static struct error err;

static bool opens(const char *name)
{
    struct source *source = sandbox_source(name, &err);
    assert_non_null(source);
    struct store *store = source_open_store(source_files(source)->items[0], &err);
    bool opened = store != NULL;
    store_close(store);
    source_close(source);
    return opened;
}

/* Several times the size of the unpacker's buffers, packed or not. */
static void make_store(void)
{
    static char noise[400000];
    uint32_t seed = 1;
    for (size_t i = 0; i < sizeof noise; i++) {
        seed = seed * 1664525 + 1013904223;
        noise[i] = (char)(seed >> 24);
    }
    sandbox_store("s", "", (struct span){noise, sizeof noise});
    setenv("XDG_CACHE_HOME", sandbox_path("cache"), 1);
}

static void both_codecs_unpack_in_one_stream_or_several(void **state)
{
    (void)state;
    make_store();
    sandbox_run("bzip2 < s > 0; zstd < s > 1; (cat 0; head -c 9 /dev/zero) > 2\n"
                "(head -c 50 s | bzip2; tail -c +51 s | bzip2; : | bzip2) > 3\n"
                "(head -c 50 s | zstd; tail -c +51 s | zstd) > 4");
    for (char name[] = "0"; name[0] < '5'; name[0]++) {
        assert_true(opens(name));
        sandbox_run("cmp s cache/kdbfs/*; rm cache/kdbfs/*");
    }
}

static void a_copy_is_reused_until_the_file_changes(void **state)
{
    (void)state;
    make_store();
    sandbox_run("zstd < s > a.kdb.zst");
    assert_true(opens("a.kdb.zst"));
    sandbox_run("ln cache/kdbfs/* first");
    assert_true(opens("a.kdb.zst"));
    sandbox_run("test first -ef cache/kdbfs/*; : > first");
    assert_true(opens("a.kdb.zst"));
    sandbox_store("s", "more", span_of("x"));
    sandbox_run("zstd < s > a.kdb.zst");
    assert_true(opens("a.kdb.zst"));
    sandbox_run("test $(ls -A cache/kdbfs | wc -l) = 1; cmp s cache/kdbfs/*");
    assert_int_equal(sandbox_logged("unpacking"), 0);
}

static void bad_input_is_named_and_leaves_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"bzip2 < s | head -c 300000 > x", "bzip2 stream is truncated"},
        {"zstd < s | head -c 300000 > x", "zstd stream is truncated"},
        {"head -c 8192 s | zstd > x", "unpacks to 8192 of"},
        {"(bzip2 < s | head -c 9; cat s) > x", "bzip2 data is damaged"},
        {"head -c 9000000 /dev/zero | zstd > x", "not an SQLite database"},
        {"echo short | bzip2 > x", "not an SQLite database"},
        {"cat s s | zstd > x", "more than the"},
        {"sed s/kern_db/perf_db/g s | zstd > x", "tuning database"},
        {"echo text > x", "not an SQLite database"},
    };
    make_store();
    sandbox_run("ln -s x mine");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sandbox_run(cases[i][0]);
        assert_false(opens("mine"));
        assert_contains(error_message(&err).text, cases[i][1]);
        assert_string_equal(err.path, sandbox_path("mine"));
        assert_null(strstr(error_message(&err).text, sandbox_path("x")));
        sandbox_run("test -z \"$(ls -A cache/kdbfs)\"");
    }
}

static void a_cache_that_others_can_write_is_passed_over(void **state)
{
    (void)state;
    make_store();
    sandbox_run("zstd < s > a; mkdir -p home cache/kdbfs; chmod 775 cache/kdbfs");
    assert_true(opens("a"));
    sandbox_run("rmdir cache/kdbfs; cmp s home/.cache/kdbfs/*");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(both_codecs_unpack_in_one_stream_or_several),
        SANDBOXED(a_copy_is_reused_until_the_file_changes),
        SANDBOXED(bad_input_is_named_and_leaves_nothing),
        SANDBOXED(a_cache_that_others_can_write_is_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
