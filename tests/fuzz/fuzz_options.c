/* The input is a command line, with a newline between its words. */
#include "fuzz.h"

#include "mount/options.h"

#include <grp.h>
#include <pwd.h>
#include <sys/mount.h>

#define WORDS_MAX 16

/* No names are known, so a run depends on its input alone and asks no directory service. */
struct passwd *getpwnam(const char *name)
{
    (void)name;
    return NULL;
}

struct group *getgrnam(const char *name)
{
    (void)name;
    return NULL;
}

static void check_command(int argc, char *const *argv)
{
    AUTO(options_free) struct options options = {0};
    struct error err;
    if (!options_parse(&options, argc, argv, &err)) {
        REQUIRE(err.code == EINVAL && error_has_reason(&err));
        return;
    }
    if (options.action == ACTION_HELP || options.action == ACTION_VERSION)
        return;
    REQUIRE(options.source[0] && options.mountpoint[0]);
    REQUIRE((options.flags & (MS_NOSUID | MS_NODEV)) == (MS_NOSUID | MS_NODEV));
    REQUIRE(!(options.allow_other && options.allow_root));
    REQUIRE(options.default_permissions || !(options.allow_other || options.allow_root));
    REQUIRE(options.uid != (uid_t)-1 && options.gid != (gid_t)-1);
    REQUIRE(!options.userdb || options.userdb[0]);
    REQUIRE(!options.sysdb || options.sysdb[0] == '/');
}

/* Any path, once escaped, arrives whole and sets no other option. */
static void check_round_trip(const char *path)
{
    AUTO_BUFFER struct buffer list = {0};
    buffer_add_text(&list, "-ouserdb=/");
    for (const char *byte = path; *byte; byte++) {
        if (*byte == ',' || *byte == '\\')
            buffer_add_text(&list, "\\");
        buffer_add(&list, (struct span){byte, 1});
    }
    buffer_add_text(&list, ",cu=7");
    char word[] = "word";
    AUTO(options_free) struct options options = {0};
    struct error err;
    REQUIRE(options_parse(&options, 4, (char *[]){word, word, word, list.data, NULL}, &err));
    REQUIRE(strcmp(options.userdb + 1, path) == 0);
    REQUIRE(options.cu == 7 && !options.allow_other && options.flags == (MS_NOSUID | MS_NODEV));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = input_span(data, size);
    AUTO_FREE char *text = input_string(rest);
    check_round_trip(text);

    char program[] = "kdbfs";
    char *argv[WORDS_MAX + 1] = {program};
    int argc = 1;
    while (rest.data && argc < WORDS_MAX)
        argv[argc++] = input_string(span_split(&rest, '\n'));
    check_command(argc, argv);
    while (--argc)
        free(argv[argc]);
    return 0;
}
