#include "kdb/doctor/store.h"

#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/supply.h"

/* MIOpen takes a smaller file for a missing one. */
#define SMALLEST_READ 512

/* A store under examination, and where a cure puts its replacement. */
struct system_store {
    struct probe probe;
    const char *place;
    const struct target *target;
};

static const char *rewrite(struct exam *exam, const struct system_store *store, const char *options)
{
    return cure_rewrite(exam, options, store->probe.path, store->place);
}

/* MIOpen misses a renamed tuning database under its own name too. Gives "" or a cure's start. */
static const char *restore_tuning(struct exam *exam, const struct probe *probe)
{
    if (probe->state != STATE_TUNING || !path_has_extension(probe->path, ".kdb"))
        return "";
    const char *own =
        exam_text(exam, "%.*sdb", (int)(strlen(probe->path) - strlen("kdb")), probe->path);
    return is_present(own) || !can_access(exam_parent(exam, own), W_OK)
               ? ""
               : exam_text(exam, "cp %s %s && ", quoted(exam, probe->path), quoted(exam, own));
}

/* For a file that holds nothing of use. */
static void report_useless(struct exam *exam, const struct system_store *store, const char *kind,
                           const char *cause)
{
    const char *path = store->probe.path;
    if (!store->target) {
        report_finding(exam, kind, path, NULL, "%s. Add --expect to learn where to get a store",
                       cause);
        return;
    }
    struct supply supply = supply_find(exam, store->target, store->place);
    report_finding(exam, kind, path,
                   supply.cure
                       ? exam_text(exam, "%s%s", restore_tuning(exam, &store->probe), supply.cure)
                       : NULL,
                   "%s. %s", cause, supply.cause);
}

/* The problem, and what MIOpen says of it. */
static const char *with_symptom(struct exam *exam, const struct probe *probe)
{
    if (probe->size < SMALLEST_READ)
        return exam_text(
            exam, "%s. It has %lld bytes, and MIOpen takes any file under %d for a missing one",
            probe->problem, (long long)probe->size, SMALLEST_READ);
    const char *message = "no such table: kern_db";
    if (probe->cause == CAUSE_TRUNCATED)
        message = "database disk image is malformed";
    else if (probe->cause == CAUSE_NOT_SQLITE || probe->state == STATE_POINTER ||
             probe->state == STATE_COMPRESSED || probe->state == STATE_ARCHIVE)
        message = "file is not a database";
    return exam_text(exam, "%s, so MIOpen throws \"%s\"", probe->problem, message);
}

static void report_forbidden(struct exam *exam, const struct probe *probe)
{
    const char *blocked =
        is_present(probe->path) ? probe->real : nearest_present(exam, probe->path);
    report_finding(exam, "unreadable", probe->path,
                   exam_text(exam, "%s+rX %s", is_mine(blocked) ? "chmod u" : "sudo chmod a",
                             quoted(exam, blocked)),
                   "%s; MIOpen reports a store that it cannot open as missing", probe->problem);
}

static void report_pointer(struct exam *exam, const struct system_store *store)
{
    const struct probe *probe = &store->probe;
    const char *cause = with_symptom(exam, probe);
    const char *cure = supply_from(exam, probe, store->target, store->place);
    if (cure)
        report_finding(exam, "pointer", probe->path, cure, "%s", cause);
    else
        report_useless(exam, store, "pointer",
                       exam_text(exam,
                                 "%s. It was copied out of its repository before `%s pull` had run",
                                 cause, probe->cause == CAUSE_LFS_POINTER ? "git lfs" : "dvc"));
}

static void report_unopened(struct exam *exam, const struct system_store *store)
{
    const struct probe *probe = &store->probe;
    bool compressed = probe->state == STATE_COMPRESSED;
    if (probe->state == STATE_POINTER)
        report_pointer(exam, store);
    else if (compressed || probe->state == STATE_PACK || probe->state == STATE_ARCHIVE)
        report_finding(
            exam,
            compressed                   ? "compressed"
            : probe->state == STATE_PACK ? "pack"
                                         : "archive",
            probe->path, supply_from(exam, probe, store->target, store->place), "%s",
            strcmp(probe->path, store->place) != 0
                ? exam_text(exam, "%s; MIOpen reads only plain .kdb files", probe->problem)
                : with_symptom(exam, probe));
    else if (probe->state == STATE_DAMAGED)
        report_finding(exam, "damaged", probe->path, rewrite(exam, store, "--salvage "),
                       "%s, so MIOpen throws when it gets there", probe->problem);
    else if (probe->state == STATE_MISSING)
        report_useless(exam, store, "broken-link", "a link that leads to no file");
    else
        report_useless(exam, store,
                       probe->state == STATE_TUNING  ? "tuning"
                       : probe->size < SMALLEST_READ ? "too-small"
                                                     : "not-a-store",
                       with_symptom(exam, probe));
}

/* A reader of a WAL database must find its -wal and -shm files, or be able to make them. */
static bool wal_can_be_opened(struct exam *exam, const struct probe *probe)
{
    return can_access(exam_parent(exam, probe->real), W_OK) ||
           (can_access(exam_text(exam, "%s-wal", probe->real), R_OK) &&
            can_access(exam_text(exam, "%s-shm", probe->real), R_OK));
}

/* Each cure rewrites the whole file, and so also cures what comes after it here. */
static bool check_rows(struct exam *exam, const struct system_store *store)
{
    const struct probe *probe = &store->probe;
    if (probe->rows == 0)
        report_useless(exam, store, "no-kernels", "a store with no kernel in it");
    else if (probe->for_other_gpu == probe->rows)
        report_useless(exam, store, "other-arch",
                       exam_text(exam,
                                 "its kernels are for %s, whatever its name says, so MIOpen asks "
                                 "for none of them",
                                 probe->other_gpu));
    else if (probe->from_windows == probe->rows)
        report_useless(exam, store, "windows-store", FROM_WINDOWS);
    else if (probe->with_target_id)
        report_finding(exam, "target-id", probe->path, rewrite(exam, store, "--bare-mcpu "),
                       "%zu of its %zu keys end in a target ID, as in %s. MIOpen asks for "
                       "%.*s, finds none of those, and compiles them",
                       probe->with_target_id, probe->rows, probe->target_id,
                       (int)strcspn(probe->target_id, ":"), probe->target_id);
    else if (probe->unhashed)
        report_finding(exam, "old-schema", probe->path, rewrite(exam, store, ""),
                       "its table is that of early 2020, with no hashes or sizes, so MIOpen throws "
                       "\"no such column: kernel_hash\"");
    else if (probe->wal && !wal_can_be_opened(exam, probe))
        report_finding(exam, "wal", probe->path, rewrite(exam, store, ""),
                       "it is in WAL mode, in a directory that you cannot write, so SQLite cannot "
                       "make its -shm file and MIOpen throws \"unable to open database file\"");
    else
        return true;
    return false;
}

bool store_report_unread(struct exam *exam, const struct probe *probe)
{
    if (probe->state == STATE_FORBIDDEN)
        report_forbidden(exam, probe);
    else if (probe->state == STATE_BUSY)
        report_note(exam, "busy", probe->path, NULL,
                    "is being written; run kdb doctor again later");
    else if (probe->state == STATE_UNREAD)
        report_finding(exam, "unreadable", probe->path, NULL, "%s", probe->problem);
    else
        return false;
    return true;
}

bool store_examine(struct exam *exam, const char *path, const char *place,
                   const struct target *target, struct digest_set *keys)
{
    struct system_store store = {probe_rows(exam, path, target ? target->arch : NULL, keys), place,
                                 target};
    const struct probe *probe = &store.probe;
    if (probe->state != STATE_VALID && !store_report_unread(exam, probe))
        report_unopened(exam, &store);
    if (probe->state != STATE_VALID || !check_rows(exam, &store))
        return false;
    report_note(exam, "system-store", path, NULL,
                "a system store that MIOpen can read, with %zu kernel%s", probe->rows,
                plural(probe->rows));
    if (probe->wal)
        report_note(exam, "wal-for-others", path, rewrite(exam, &store, ""),
                    "is in WAL mode, which can fail for users who cannot write to its directory");
    return true;
}
