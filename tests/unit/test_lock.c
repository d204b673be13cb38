#include "base/lock.h"

#include "base/interrupt.h"

#include "unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static struct lock write_lock = LOCK_INITIALIZER(RANK_WRITE);
static struct lock catalog_lock = LOCK_INITIALIZER(RANK_CATALOG);
static struct lock other_catalog_lock = LOCK_INITIALIZER(RANK_CATALOG);

/* Runs `action` in a child that holds `held`. */
static bool aborts(struct lock *held, void (*action)(void))
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGABRT, SIG_DFL);
        close(STDERR_FILENO);
        setenv("KDBFS_CHECK_LOCKS", "1", 1);
        lock_take(held);
        action();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT));
    return status != 0;
}

static void take_write_lock(void)
{
    lock_take(&write_lock);
}

static void take_catalog_lock(void)
{
    lock_take(&catalog_lock);
}

static void try_write_lock(void)
{
    lock_try(&write_lock);
}

static void maybe_refresh(void)
{
    lock_check_may_take(RANK_REFRESH);
}

static void only_a_lock_of_a_later_rank_may_be_taken(void **state)
{
    (void)state;
    assert_false(aborts(&write_lock, take_catalog_lock));
    assert_true(aborts(&catalog_lock, take_write_lock));
    assert_true(aborts(&other_catalog_lock, take_catalog_lock));
    assert_true(aborts(&write_lock, maybe_refresh));
    assert_false(aborts(&catalog_lock, try_write_lock));
}

static void io_is_allowed_under_the_write_lock_but_not_the_catalogs(void **state)
{
    (void)state;
    assert_false(aborts(&write_lock, lock_check_io));
    assert_true(aborts(&catalog_lock, lock_check_io));
}

static bool always(void *context)
{
    (void)context;
    return true;
}

static void *wait_in_vain(void *context)
{
    int *codes = context;
    struct error err;
    codes[0] = lock_take_until(&write_lock, 0, &err) ? 0 : err.code;
    interrupt_watch(always, NULL);
    codes[1] = lock_take_until(&write_lock, INT64_MAX, &err) ? 0 : err.code;
    return NULL;
}

static void a_deadline_or_a_signal_ends_the_wait_for_a_lock(void **state)
{
    (void)state;
    int codes[2];
    pthread_t thread;
    GUARD(&write_lock);
    assert_int_equal(pthread_create(&thread, NULL, wait_in_vain, codes), 0);
    pthread_join(thread, NULL);
    assert_int_equal(codes[0], EBUSY);
    assert_int_equal(codes[1], EINTR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_lock_of_a_later_rank_may_be_taken),
        cmocka_unit_test(io_is_allowed_under_the_write_lock_but_not_the_catalogs),
        cmocka_unit_test(a_deadline_or_a_signal_ends_the_wait_for_a_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
