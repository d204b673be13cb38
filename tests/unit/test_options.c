#include "base/bounds.h"
#include "base/text.h"
#include "mount/options.h"
#include "unit.h"

#include <sys/mount.h>

#define ALWAYS (MS_NOSUID | MS_NODEV)
#define PARSE(...) parse((const char *[]){"kdbfs", __VA_ARGS__, NULL})

static struct options options;
static struct error err;

static bool parse(const char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    options_free(&options);
    return options_parse(&options, argc, (char *const *)argv, &err);
}

static void assert_wrong_call(bool parsed, const char *words)
{
    assert_false(parsed);
    assert_int_equal(err.code, EINVAL);
    if (!strstr(error_message(&err).text, words))
        fail_msg("'%s' lacks '%s'", error_message(&err).text, words);
}

static void two_operands_mount_in_the_background_for_the_caller(void **state)
{
    (void)state;
    assert_true(PARSE("a.kdb", "mnt"));
    assert_int_equal(options.action, ACTION_MOUNT);
    assert_string_equal(options.source, "a.kdb");
    assert_string_equal(options.mountpoint, "mnt");
    assert_int_equal(options.flags, ALWAYS);
    assert_int_equal(options.uid, getuid());
    assert_int_equal(options.gid, getgid());
    assert_false(options.foreground || options.has_cache_size || options.default_permissions);
}

static void options_stand_anywhere_and_the_last_wins(void **state)
{
    (void)state;
    assert_true(PARSE("-o", "cu=1,ro", "a", "-focache_size=2M", "b", "-nv", "-o", ",cu=304,,rw"));
    assert_int_equal(options.cu, 304);
    assert_int_equal(options.cache_size, 2 * MIB);
    assert_int_equal(options.flags, ALWAYS);
    assert_true(options.foreground);
    assert_string_equal(options.mountpoint, "b");
    assert_true(PARSE("--", "-f", "-o"));
    assert_string_equal(options.source, "-f");
}

static void help_and_version_need_no_operands(void **state)
{
    (void)state;
    assert_true(PARSE("--help"));
    assert_int_equal(options.action, ACTION_HELP);
    assert_true(PARSE("a", "--version"));
    assert_int_equal(options.action, ACTION_VERSION);
}

static void a_value_keeps_escaped_or_quoted_commas(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"userdb=a\\,b,ro", "a,b"},     {"userdb=\"a,b\",ro", "a,b"},   {"userdb=a\\\\,ro", "a\\"},
        {"userdb=a\\b=c,ro", "a\\b=c"}, {"userdb=\"a\"b,ro", "\"a\"b"}, {"ro,userdb=a\\", "a\\"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(PARSE("a", "b", "-o", cases[i][0]));
        assert_string_equal(options.userdb, cases[i][1]);
        assert_true(options.flags & MS_RDONLY);
    }
    assert_true(PARSE("a", "b", "-o", "context=\"u:r:t:s0:c1,c2\""));
    assert_string_equal(options.labels.items[0], "context=\"u:r:t:s0:c1,c2\"");
}

static void fstabs_options_are_accepted_but_never_dev_or_suid(void **state)
{
    (void)state;
    assert_true(PARSE("a", "b", "-o", "defaults,noauto,nofail,_netdev,user=me,x-systemd.automount",
                      "-o", "lazytime,strictatime,relatime,noatime,noexec,dev,suid"));
    assert_int_equal(options.flags, ALWAYS | MS_NOATIME | MS_NOEXEC);
}

static void allow_other_brings_default_permissions(void **state)
{
    (void)state;
    assert_true(PARSE("a", "b", "-o", "allow_other,uid=1234,gid=root"));
    assert_true(options.allow_other && options.default_permissions);
    assert_int_equal(options.uid, 1234);
    assert_int_equal(options.gid, 0);
}

static void sysdb_becomes_absolute(void **state)
{
    (void)state;
    assert_int_equal(chdir("/dev"), 0);
    assert_true(PARSE("a", "b", "-o", "sysdb=db"));
    assert_string_equal(options.sysdb, "/dev/db");
}

static void a_remount_notes_what_it_cannot_change(void **state)
{
    (void)state;
    assert_true(PARSE("a", "b", "-o", "ro,remount,relatime,user_id=0,group_id=0"));
    assert_int_equal(options.action, ACTION_REMOUNT);
    assert_null(options.fixed);
    assert_true(PARSE("a", "b", "-o", "remount,cu=4"));
    assert_string_equal(options.fixed, "cu");
}

static void an_unknown_option_is_named_unless_the_call_is_sloppy(void **state)
{
    (void)state;
    assert_wrong_call(PARSE("a", "b", "-o", "usrdb=x"), "'usrdb'; did you mean 'userdb'?");
    assert_wrong_call(PARSE("a", "b", "--fast"), "'--fast'");
    assert_wrong_call(PARSE("-x", "a", "b"), "'-x'");
    assert_wrong_call(PARSE("a", "b", "-o", "frobnicate"), "'frobnicate'");
    assert_null(strstr(error_message(&err).text, "did you mean"));
    assert_true(PARSE("a", "b", "-o", "frobnicate,cu=4", "-s"));
    assert_int_equal(options.cu, 4);
}

static void a_bad_value_is_named(void **state)
{
    (void)state;
    const char *items[] = {"cu=0",   "cu=-1",          "cu=6e",           "cu=4294967297",
                           "uid=-1", "uid=4294967295", "gid=no such one", "cache_size=lots",
                           "cu",     "userdb="};
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_wrong_call(PARSE("a", "b", "-o", items[i]), items[i]);
    assert_wrong_call(PARSE("a", "b", "-o", "ro=0"), "'ro' takes no value");
    assert_wrong_call(PARSE("a", "b", "-o"), "'-o' needs a value");
}

static void missing_and_extra_operands_are_named(void **state)
{
    (void)state;
    assert_wrong_call(PARSE("-f"), "SOURCE and MOUNTPOINT");
    assert_wrong_call(PARSE("a"), "missing MOUNTPOINT");
    assert_wrong_call(PARSE("", "b"), "SOURCE is empty");
    assert_wrong_call(PARSE("a", "b", "c"), "'c'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_operands_mount_in_the_background_for_the_caller),
        cmocka_unit_test(options_stand_anywhere_and_the_last_wins),
        cmocka_unit_test(help_and_version_need_no_operands),
        cmocka_unit_test(a_value_keeps_escaped_or_quoted_commas),
        cmocka_unit_test(fstabs_options_are_accepted_but_never_dev_or_suid),
        cmocka_unit_test(allow_other_brings_default_permissions),
        cmocka_unit_test(sysdb_becomes_absolute),
        cmocka_unit_test(a_remount_notes_what_it_cannot_change),
        cmocka_unit_test(an_unknown_option_is_named_unless_the_call_is_sloppy),
        cmocka_unit_test(a_bad_value_is_named),
        cmocka_unit_test(missing_and_extra_operands_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
