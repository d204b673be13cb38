/*
 * Runs each operation of the core with its first, second, ... allocation, write or sync failing,
 * once or from then on, until the operation needs fewer. LeakSanitizer sees our own leaks;
 * SQLite's memory and the descriptors are counted in every build.
 *
 * Every write and sync is tried, and a sample of the allocations; with KDBFS_STRESS=1, all of them.
 */
#include "catalog/watch.h"

#include "faults/inject.h"
#include "faults/world.h"

#include "sandbox.h"

#include <dirent.h>
#include <malloc.h>
#include <sqlite3.h>
#include <stdio.h>

enum verb {
    MOUNT,
    UNMOUNT,
    READ,
    GET_ATTRIBUTES,
    WRITE,
    FSYNC,
    RENAME,
    SET_ARGS,
    UNLINK,
    REFRESH
};

struct scenario {
    const char *name;
    enum verb verb;
    enum file_id file;
    enum file_id to;
    enum manner manner;
    bool first; /* there is no user database yet */
};

static const struct scenario scenarios[] = {
    {"mounting", .verb = MOUNT},
    {"unmounting", UNMOUNT, .file = BZIP2_KERNEL},
    {"listing_and_reading", .verb = READ},
    {"reading_attributes", GET_ATTRIBUTES, .file = OVERRIDDEN},
    {"the_first_write", WRITE, BZIP2_KERNEL, .first = true},
    {"creating_a_file", WRITE, .file = NEW_PLAIN},
    {"writing_in_place", WRITE, OVERRIDDEN, .manner = IN_PLACE},
    {"writing_a_large_file", WRITE, OVERRIDDEN, .manner = BY_DISK},
    {"writing_with_fsync", WRITE, OVERRIDDEN, .manner = WITH_FSYNC},
    {"fsync_after_close", FSYNC, .file = BZIP2_KERNEL},
    {"renaming_onto_a_kernel", RENAME, PLAIN, .to = OVERRIDDEN},
    {"renaming_an_override_away", RENAME, OVERRIDDEN, .to = NEW_PLAIN},
    {"setting_args", SET_ARGS, .file = DRAFT},
    {"unlinking", UNLINK, .file = OVERRIDDEN},
    {"refreshing", REFRESH, .file = BZIP2_KERNEL},
};

#define QUICK_STRIDE 23
#define FAILURES_SHOWN 60

static unsigned allocation_stride;
static char workplace[64];
static struct client client;
static unsigned points[FAULT_SYNC + 1];

/* Does what comes before the fault, and returns the state then. */
static struct state prepare(const struct scenario *scenario)
{
    struct state state = scenario->first ? (struct state){0} : USUAL_STATE;
    struct error err;
    world_reset(!scenario->first);
    if (scenario->verb != MOUNT)
        assert_true(client_mount(&client, &err));
    if (scenario->verb == UNMOUNT || scenario->verb == FSYNC) {
        assert_true(
            client_write(&client, world_path(scenario->file), world_bytes(TUNED), PLAINLY, &err));
        state.user[scenario->file] = TUNED;
    } else if (scenario->verb == REFRESH) {
        world_save_as_miopen(scenario->file, TUNED);
        world_add_late_store();
        state.user[scenario->file] = TUNED;
        state.has_late_store = true;
    }
    return state;
}

/* Changes `state` to what a success means. */
static bool perform(const struct scenario *scenario, struct state *state, struct error *err)
{
    const char *path = world_path(scenario->file);
    switch (scenario->verb) {
    case MOUNT:
        return client.tree || client_mount(&client, err);
    case UNMOUNT:
        client_unmount(&client);
        return true;
    case READ:
        return world_is_shown(&client, state, err);
    case GET_ATTRIBUTES:
        return client_has_args(&client, path, world_args(scenario->file), err);
    case WRITE:
        state->user[scenario->file] = LONGER;
        return client_write(&client, path, world_bytes(LONGER), scenario->manner, err);
    case FSYNC:
        return client_fsync(&client, path, err);
    case RENAME:
        state->user[scenario->to] = state->user[scenario->file];
        state->user[scenario->file] = NOTHING;
        return client_rename(&client, path, world_path(scenario->to), err);
    case SET_ARGS:
        state->draft_is_live = true;
        return client_set_args(&client, path, world_args(scenario->file), err);
    case UNLINK:
        state->user[scenario->file] = NOTHING;
        return client_unlink(&client, path, err);
    default:
        catalog_refresh(client.catalog, true);
        return true;
    }
}

static size_t count_names(const char *path)
{
    DIR *directory = opendir(path);
    size_t count = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    if (directory)
        closedir(directory);
    return count;
}

/* Returns what went wrong, with the details in `err`, or NULL. */
static const char *judge(const struct scenario *scenario, struct fault fault, bool *struck,
                         struct error *err)
{
    struct state before = prepare(scenario), after = before;
    fault_arm(fault);
    bool done = perform(scenario, &after, err);
    *struck = fault_disarm();
    if (!done && (!*struck || err->code != fault.code))
        return "the wrong error";
    if (done && *struck && fault.kind == FAULT_SYNC && fault.persistent &&
        (scenario->verb == FSYNC || scenario->manner == WITH_FSYNC))
        return "fsync succeeded without a sync";

    /* fsync may fail after the commit. Any other failure keeps the old rows. */
    bool changed = done || (scenario->manner == WITH_FSYNC && world_is_stored(&after, err));
    const struct state *now = changed ? &after : &before;
    if (!world_is_stored(now, err))
        return done ? "a success that is not stored" : "a failure that changed the rows";
    if (!client.tree && !client_mount(&client, err))
        return "it does not mount again";
    catalog_refresh(client.catalog, false);
    if (!world_is_shown(&client, now, err))
        return "the tree does not show what is stored";
    if (!done && !(perform(scenario, &before, err) && world_is_shown(&client, &after, err)))
        return "no recovery";
    client_unmount(&client);
    if (count_names("user") != 1)
        return refuse(err, 0), "a stray file";
    return world_is_stored(&after, err) ? NULL : "wrong rows after unmounting";
}

/* Returns whether the fault struck. */
static bool run_once(const struct scenario *scenario, struct fault fault, unsigned *failures)
{
    static const char *const kinds[] = {"allocation", "write", "sync"};
    size_t descriptors = count_names("/proc/self/fd");
    sqlite3_int64 memory = sqlite3_memory_used();
    struct error err = {0};
    bool struck;
    const char *problem = judge(scenario, fault, &struck, &err);
    client_unmount(&client);
    if (!problem &&
        (count_names("/proc/self/fd") != descriptors || sqlite3_memory_used() != memory))
        problem = "a descriptor or SQLite's memory leaked";
    if (problem) {
        print_message("%s %u fails%s with %s: %s (%s: %s)\n", kinds[fault.kind], fault.nth,
                      fault.persistent ? " for good" : "", strerror(fault.code), problem,
                      strerror(err.code), error_message(&err).text);
        sandbox_run("rm -f user/*");
        ++*failures;
    }
    return struck;
}

static void survives_every_fault(void **state)
{
    static const struct fault faults[] = {
        {FAULT_ALLOCATION, .code = ENOMEM},
        {FAULT_WRITE, .code = ENOSPC},
        {FAULT_WRITE, .code = EIO},
        {FAULT_SYNC, .code = EIO},
    };
    unsigned failures = 0, earlier = points[FAULT_ALLOCATION] + points[FAULT_SYNC];
    world_create();
    for (size_t i = 0; i < 2 * COUNT_OF(faults); i++) {
        struct fault fault = faults[i / 2];
        fault.persistent = i % 2;
        unsigned stride = fault.kind == FAULT_ALLOCATION ? allocation_stride : 1;
        for (fault.nth = 1 + (fault.persistent ? stride / 2 : 0);
             failures < FAILURES_SHOWN && run_once(*state, fault, &failures); fault.nth += stride)
            points[fault.kind]++;
    }
    assert_int_equal(failures, 0);
    assert_true(points[FAULT_ALLOCATION] + points[FAULT_SYNC] > earlier);
}

/* Thousands of databases are made and removed, which a busy disk would slow down many times. */
static int enter(void **state)
{
    char directory[] = "/dev/shm/kdbfs-unit-XXXXXX";
    return sandbox_enter(state) || !mkdtemp(directory) || chdir(directory) ||
           !getcwd(workplace, sizeof workplace);
}

static int leave(void **state)
{
    char command[sizeof workplace + 16];
    snprintf(command, sizeof command, "rm -r '%s'", workplace);
    client_unmount(&client);
    sandbox_run(command);
    return sandbox_leave(state);
}

/* An argument picks scenarios by a pattern such as "renaming*". */
int main(int count, char **arguments)
{
    struct CMUnitTest tests[COUNT_OF(scenarios)];
    char names[COUNT_OF(scenarios)][64];
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        snprintf(names[i], sizeof names[i], "%s_survives_every_fault", scenarios[i].name);
        tests[i] = (struct CMUnitTest){names[i], survives_every_fault, enter, leave,
                                       (void *)&scenarios[i]};
    }
    const char *stress = getenv("KDBFS_STRESS");
    allocation_stride = stress && strcmp(stress, "1") == 0 ? 1 : QUICK_STRIDE;
    /* Otherwise most of the time goes into mapping and unmapping bzip2's tables. */
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    printf("runs with a failed allocation: %u, write: %u, sync: %u\n", points[FAULT_ALLOCATION],
           points[FAULT_WRITE], points[FAULT_SYNC]);
    return failed;
}
