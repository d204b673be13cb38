#include "base/account.h"

#include "base/clock.h"
#include "base/executable.h"
#include "base/lock.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/mman.h>

#define DATABASE_MAX (64 << 20)
#define CACHED_USERS 16
#define CACHE_TIME (60 * SECOND)

/* The fields of a line of passwd(5) or group(5). */
enum field {
    NAME = 0,
    ID = 2,
    PRIMARY_GROUP = 3,
    MEMBERS = 3,
    HOME = 5
};

static struct span field_of(struct span line, enum field field)
{
    for (unsigned i = 0; i < field; i++)
        (void)span_split(&line, ':');
    return span_split(&line, ':');
}

static bool read_id(struct span text, unsigned *id)
{
    uint64_t number;
    if (!text_number(text, 10, UINT32_MAX - 1, &number))
        return false;
    *id = (unsigned)number;
    return true;
}

/* Replaces `text` with all that `fd` has, which is nothing for -1. */
static struct span read_all(int fd, struct buffer *text)
{
    buffer_free(text);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    bool whole = size > 0 && size <= DATABASE_MAX && buffer_read_at(text, fd, 0, (size_t)size);
    return whole ? buffer_span(text) : (struct span){0};
}

static struct span read_file(const char *database, struct buffer *text)
{
    char path[32];
    snprintf(path, sizeof path, "/etc/%s", database);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return read_all(fd, text);
}

/* The first line of its answer. */
static struct span ask_getent(const char *database, const char *key, struct buffer *text)
{
    AUTO_FREE char *getent = key[0] == '-' ? NULL : executable_find_in(SYSTEM_PATH, "getent");
    AUTO_CLOSE int answer = getent ? memfd_create("getent", MFD_CLOEXEC) : -1;
    pid_t child = answer < 0 ? -1
                             : executable_start((const char *[]){getent, database, key, NULL}, NULL,
                                                (int[]){-1, answer, -1, -1});
    /* Its status is lost where SIGCHLD is ignored, but it prints nothing for an unknown key. */
    if (child >= 0)
        (void)executable_wait(child);
    struct span lines = read_all(answer, text);
    return span_split(&lines, '\n');
}

/* The line that has `key` in `field`, kept in `text`. It is empty if there is none. */
static struct span find_entry(const char *database, enum field field, const char *key,
                              struct buffer *text)
{
    lock_check_io();
    for (struct span rest = read_file(database, text); rest.data;) {
        struct span line = span_split(&rest, '\n');
        /* A comment, or NIS's "+name" and "-name". */
        if (line.size && !strchr("#+-", line.data[0]) && span_is(field_of(line, field), key))
            return line;
    }
    return ask_getent(database, key, text);
}

static struct span find_user(uid_t uid, struct buffer *text)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%u", uid);
    return find_entry("passwd", ID, digits, text);
}

static void add_group(struct account_groups *groups, struct span digits)
{
    gid_t gid;
    bool is_new = groups->count < ACCOUNT_GROUPS_MAX && read_id(digits, &gid);
    for (int i = 0; is_new && i < groups->count; i++)
        is_new = groups->ids[i] != gid;
    if (is_new)
        groups->ids[groups->count++] = gid;
}

/* A local user can be in a directory's groups too, so both are asked. */
static void add_memberships(struct account_groups *groups, const char *user)
{
    AUTO_BUFFER struct buffer text = {0};
    for (struct span rest = read_file("group", &text); rest.data;) {
        struct span line = span_split(&rest, '\n');
        for (struct span members = field_of(line, MEMBERS); members.data;)
            if (span_is(span_split(&members, ','), user) && line.data[0] != '#')
                add_group(groups, field_of(line, ID));
    }
    /* The name, which may have spaces and digits, and then the ids. */
    struct span ids = span_skip(ask_getent("initgroups", user, &text), strlen(user));
    while (ids.data)
        add_group(groups, span_split(&ids, ' '));
}

static struct account_groups look_up_groups(uid_t uid)
{
    struct account_groups groups = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct span user = find_user(uid, &text), name = field_of(user, NAME);
    add_group(&groups, field_of(user, PRIMARY_GROUP));
    AUTO_FREE char *copy = groups.count && name.size ? strndup(name.data, name.size) : NULL;
    if (copy)
        add_memberships(&groups, copy);
    return groups;
}

static struct lock cache_lock = LOCK_INITIALIZER(RANK_LEAF);
static struct cached_user {
    int64_t expiry;
    uid_t uid;
    struct account_groups groups;
} cache[CACHED_USERS];

static bool recall(uid_t uid, struct account_groups *groups)
{
    GUARD(&cache_lock);
    for (size_t i = 0; i < CACHED_USERS; i++) {
        if (cache[i].uid == uid && clock_steady() < cache[i].expiry) {
            *groups = cache[i].groups;
            return true;
        }
    }
    return false;
}

static void remember(uid_t uid, const struct account_groups *groups)
{
    static size_t next;
    GUARD(&cache_lock);
    cache[next++ % CACHED_USERS] = (struct cached_user){clock_steady() + CACHE_TIME, uid, *groups};
}

struct account_groups account_groups_of(uid_t uid)
{
    struct account_groups groups;
    if (!recall(uid, &groups)) {
        groups = look_up_groups(uid);
        remember(uid, &groups);
    }
    return groups;
}

static char own_home[PATH_MAX];

static void look_up_own_home(void)
{
    AUTO_BUFFER struct buffer text = {0};
    struct span home = field_of(find_user(geteuid(), &text), HOME);
    if (span_starts(home, "/") && home.size < sizeof own_home)
        memcpy(own_home, home.data, home.size);
}

const char *account_own_home(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_up_own_home);
    return own_home[0] ? own_home : NULL;
}

static bool find_id(const char *database, const char *name, unsigned *id)
{
    AUTO_BUFFER struct buffer text = {0};
    /* getent would take digits for an id, and cut one that is too large down to another's. */
    return name[strspn(name, " +0123456789")] &&
           read_id(field_of(find_entry(database, NAME, name, &text), ID), id);
}

bool account_find_user(const char *name, uid_t *uid)
{
    return find_id("passwd", name, uid);
}

bool account_find_group(const char *name, gid_t *gid)
{
    return find_id("group", name, gid);
}
