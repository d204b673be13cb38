/* What root does where another user can write. The users are real, but have no accounts. */
#include "base/directory.h"
#include "base/owner.h"
#include "base/resolve.h"
#include "source/source.h"

#include "sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define AS_USER "setpriv --reuid 4242 --regid 4242 --clear-groups "
#define ROOTS_GROUP 4300

static struct error err;

/* `u` is the user's, and `private` and `public/secret` are root's alone. */
static void make_world(void)
{
    sandbox_needs_root();
    sandbox_run("mkdir u private public; chown 4242:4242 u; chmod 700 private\n"
                "for f in private/a public/secret public/open u/own; do echo $f > $f; done\n"
                "chmod 600 public/secret u/own; chown 4242 u/own");
}

static bool resolves(const char *path, enum purpose purpose)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, purpose, &status, &err);
    assert_true(real || err.code == EPERM);
    return real != NULL;
}

/* Resolving and opening must agree. */
static void check_read(const char *path, bool allowed)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY, 0);
    if (resolves(path, FOR_READING) != allowed || (fd >= 0) != allowed)
        fail_msg("%s was %s", path, allowed ? "refused" : "allowed");
}

static void a_users_link_leads_only_to_what_they_can_read(void **state)
{
    (void)state;
    make_world();
    sandbox_run(AS_USER "ln -s ../private ../private/a ../private/gone ../public "
                        "../public/secret ../public/open u; " AS_USER "ln -s own u/mine");
    check_read("u/open", true);
    check_read("u/mine", true);
    check_read("u/public/open", true);
    check_read("u/public/secret", false);
    check_read("u/private/a", false);
    check_read("u/gone", false);
    check_read("u/a", false);
    check_read("u/secret", false);
    assert_contains(err.reason, sandbox_path("u/secret"));
    assert_contains(err.remedy, "give the path that it leads to");
}

static void roots_link_is_trusted_where_nobody_else_could_put_it(void **state)
{
    (void)state;
    make_world();
    sandbox_run("mkdir -m 1777 sticky; mkdir -m 775 group; mkdir -m 757 world; chgrp 4242 group\n"
                "for d in public sticky group world u; do ln -s ../private/a $d/l\n"
                "ln -s ../public/open $d/o; done\n" AS_USER "ln -s ../private/a sticky/theirs");
    check_read("public/l", true);
    check_read("sticky/l", true);
    check_read("sticky/theirs", false);
    check_read("group/l", false);
    check_read("world/l", false);
    check_read("u/l", false);
    check_read("group/o", true);
    check_read("world/o", true);
    check_read("u/o", true);
}

/* Root makes them here, as a user can where fs.protected_hardlinks is 0. */
static void hard_links_are_read_with_the_users_rights_and_never_written(void **state)
{
    (void)state;
    make_world();
    sandbox_run("mkdir -m 1777 sticky; for d in u sticky private; do\n"
                "ln public/secret public/open $d; done; cp -p public/secret u/copy");
    check_read("private/secret", true);
    check_read("u/copy", true);
    check_read("u/open", true);
    check_read("sticky/open", true);
    check_read("u/secret", false);
    check_read("sticky/secret", false);
    assert_false(resolves("u/open", FOR_WRITING));
    assert_int_equal(safe_open("sticky/open", O_WRONLY | O_TRUNC, 0), -1);
    sandbox_run("test -s public/open");
}

static void a_users_link_lets_root_write_only_in_their_own_directory(void **state)
{
    (void)state;
    make_world();
    sandbox_run("mkdir scratch other; chown 4242 scratch; chown 4243 other\n" AS_USER
                "ln -s ../scratch ../other ../public ../public/new u");
    assert_false(directory_make("u/public/d", &err));
    assert_false(directory_make("u/other/d", &err));
    assert_int_equal(safe_open("u/new", O_WRONLY | O_CREAT, 0644), -1);
    assert_int_equal(safe_unlink("u/public/open"), -1);
    sandbox_run("test \"$(echo public/* other/*)\" = 'public/open public/secret other/*'");
    assert_true(directory_make("u/scratch/d", &err));
    sandbox_run("test $(stat -c %u:%g scratch/d) = 4242:65534");
}

static void a_directory_that_its_owner_cannot_reach_gets_only_the_owners_rights(void **state)
{
    (void)state;
    make_world();
    sandbox_run("cd private; mkdir u; echo > u/roots; echo > u/own; ln -s own u/l; ln -s ../a u\n"
                "chown -h 4242:4242 u u/own u/l u/a");
    assert_int_equal(safe_open("private/u/roots", O_WRONLY, 0), -1);
    AUTO_CLOSE int fd = safe_open("private/u/new", O_WRONLY | O_CREAT, 0644);
    sandbox_run("test $(stat -c %u private/u/new) = 4242");
    check_read("private/u/l", true);
    check_read("private/u/a", false);
}

static void *count_groups(void *gate)
{
    pthread_barrier_wait(gate);
    return getgroups(0, NULL) == 1 ? gate : NULL;
}

static bool acting_drops_and_restores(void)
{
    pthread_barrier_t gate;
    pthread_t other;
    void *unaffected = NULL;
    if (setgroups(1, &(gid_t){ROOTS_GROUP}) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 ||
        pthread_barrier_init(&gate, NULL, 2) != 0 ||
        pthread_create(&other, NULL, count_groups, &gate) != 0)
        return false;
    AUTO_ACTING(acting);
    bool dropped = act_as(&acting, (struct owner){STRANGER, 0}) && open("by-group", O_RDONLY) < 0 &&
                   open("by-gid-0", O_RDONLY) < 0;
    pthread_barrier_wait(&gate);
    pthread_join(other, &unaffected);
    acting_end(&acting);
    gid_t group = 0;
    int signal = 0;
    return dropped && unaffected && getgroups(1, &group) == 1 && group == ROOTS_GROUP &&
           prctl(PR_GET_PDEATHSIG, &signal) == 0 && signal == SIGKILL;
}

static bool holds_in_a_child(bool (*check)(void))
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(!check());
    return waitpid(child, &status, 0) == child && status == 0;
}

static void acting_drops_roots_groups_on_one_thread(void **state)
{
    (void)state;
    sandbox_needs_root();
    sandbox_run("touch by-group by-gid-0; chmod 640 by-*; chgrp 4300 by-group");
    assert_true(holds_in_a_child(acting_drops_and_restores));
}

static void a_link_that_is_swapped_in_is_never_followed(void **state)
{
    (void)state;
    make_world();
    sandbox_run(AS_USER "sh -c 'mkdir u/d; echo theirs > u/d/a; ln -s ../private u/l'");
    pid_t swapper = fork();
    if (swapper == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (renameat2(AT_FDCWD, "u/d", AT_FDCWD, "u/l", RENAME_EXCHANGE) == 0)
            continue;
        _exit(1);
    }
    unsigned opened = 0, refused = 0, leaked = 0;
    while (!leaked && (opened < 2000 || refused < 2000) && waitpid(swapper, NULL, WNOHANG) == 0) {
        AUTO_CLOSE int fd = safe_open("u/d/a", O_RDONLY, 0);
        char first = 0;
        opened += fd >= 0;
        refused += fd < 0;
        leaked += fd >= 0 && (read(fd, &first, 1) != 1 || first != 't');
        directory_make("u/d/made", &err);
    }
    assert_int_equal(kill(swapper, SIGKILL), 0);
    assert_int_equal(waitpid(swapper, NULL, 0), swapper);
    assert_int_equal(leaked, 0);
    sandbox_run("test ! -e private/made");
}

static void a_link_that_is_swapped_in_after_the_listing_opens_no_store(void **state)
{
    (void)state;
    make_world();
    sandbox_store("private/s.kdb", "", span_of("secret"));
    sandbox_store("private/s.ukdb", "", span_of("secret"));
    sandbox_run("zstd -q private/s.kdb; mkdir home\n" AS_USER
                "sh -c 'mkdir u/d; cd u/d; touch s.kdb s.ukdb s.kdb.zst'");
    struct source *source = sandbox_source("u/d", &err);
    sandbox_run(AS_USER "sh -c 'rm -r u/d; ln -s ../private u/d'");
    const struct vector *files = source_files(source);
    assert_int_equal(files->count, 3);
    for (size_t i = 0; i < files->count; i++)
        assert_null(source_open_store(files->items[i], &err));
    source_close(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_users_link_leads_only_to_what_they_can_read),
        SANDBOXED(roots_link_is_trusted_where_nobody_else_could_put_it),
        SANDBOXED(hard_links_are_read_with_the_users_rights_and_never_written),
        SANDBOXED(a_users_link_lets_root_write_only_in_their_own_directory),
        SANDBOXED(a_directory_that_its_owner_cannot_reach_gets_only_the_owners_rights),
        SANDBOXED(acting_drops_roots_groups_on_one_thread),
        SANDBOXED(a_link_that_is_swapped_in_is_never_followed),
        SANDBOXED(a_link_that_is_swapped_in_after_the_listing_opens_no_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
