/* Why MIOpen does not read, or gets nothing from, a system store that it finds. */
#include "kdb/doctor/doctor.h"

#include "base/path.h"
#include "base/text.h"

/* MIOpen takes a smaller file for a missing one. */
#define SMALLEST_READ 512

struct patient {
    struct probe probe;
    const char *place;
    const struct target *target;
};

static const char *rewrite(struct exam *exam, const struct patient *patient, const char *options)
{
    return cure_install(exam, maker_merge(exam, options, as_source(exam, patient->probe.path)),
                        patient->place);
}

/* MIOpen misses a renamed tuning database under its own name too. Gives "" or a cure's start. */
static const char *restore_tuning(struct exam *exam, const struct probe *probe)
{
    if (probe->state != STATE_TUNING || !path_has_extension(probe->path, ".kdb"))
        return "";
    const char *own = say(exam, "%.*sdb", (int)(strlen(probe->path) - strlen("kdb")), probe->path);
    return is_present(own) || !may(keep(exam, path_directory(own)), W_OK)
               ? ""
               : say(exam, "cp %s %s && ", quoted(exam, probe->path), quoted(exam, own));
}

/* For a file that holds nothing of use. */
static void report_useless(struct exam *exam, const struct patient *patient, const char *kind,
                           const char *cause)
{
    const char *path = patient->probe.path;
    if (!patient->target) {
        report_finding(exam, kind, path,
                       say(exam, "%s. Add --expect to learn where to get a store", cause), NULL);
        return;
    }
    struct supply supply = supply_find(exam, patient->target, patient->place);
    report_finding(exam, kind, path, say(exam, "%s. %s", cause, supply.cause),
                   say(exam, "%s%s", restore_tuning(exam, &patient->probe), supply.cure));
}

static const char *with_symptom(struct exam *exam, const struct probe *probe, const char *message)
{
    if (probe->size < SMALLEST_READ)
        return say(exam,
                   "%s. It has %lld bytes, and MIOpen says \"Missing system database file\" of any "
                   "file under %d",
                   probe->problem, (long long)probe->size, SMALLEST_READ);
    return say(exam, "%s, so MIOpen throws \"%s\"", probe->problem, message);
}

static void report_forbidden(struct exam *exam, const struct probe *probe)
{
    const char *blocked =
        is_present(probe->path) ? probe->real : nearest_present(exam, probe->path);
    report_finding(
        exam, "unreadable", probe->path,
        say(exam, "%s; MIOpen reports a store that it cannot open as missing", probe->problem),
        say(exam, "%s+rX %s", is_mine(blocked) ? "chmod u" : "sudo chmod a",
            quoted(exam, blocked)));
}

static void report_pointer(struct exam *exam, const struct patient *patient)
{
    const struct probe *probe = &patient->probe;
    const char *cause = with_symptom(exam, probe, "file is not a database");
    const char *cure = supply_from(exam, probe, patient->target, patient->place);
    if (cure)
        report_finding(exam, "pointer", probe->path, cause, cure);
    else
        report_useless(exam, patient, "pointer",
                       say(exam, "%s. It was copied out of its repository before `%s pull` had run",
                           cause, strcmp(probe->tool, "git") == 0 ? "git lfs" : "dvc"));
}

static const char *junk_message(const struct probe *probe)
{
    if (strstr(probe->problem, "not an SQLite"))
        return "file is not a database";
    return strstr(probe->problem, "truncated") ? "database disk image is malformed"
                                               : "no such table: kern_db";
}

static void report_unopened(struct exam *exam, const struct patient *patient)
{
    const struct probe *probe = &patient->probe;
    bool compressed = probe->state == STATE_COMPRESSED;
    if (probe->state == STATE_FORBIDDEN)
        report_forbidden(exam, probe);
    else if (probe->state == STATE_POINTER)
        report_pointer(exam, patient);
    else if (compressed || probe->state == STATE_PACK)
        report_finding(
            exam, compressed ? "compressed" : "pack", probe->path,
            strcmp(probe->path, patient->place) != 0
                ? say(exam, "%s; MIOpen reads only plain .kdb files", probe->problem)
                : with_symptom(exam, probe,
                               compressed ? "file is not a database" : "no such table: kern_db"),
            supply_from(exam, probe, patient->target, patient->place));
    else if (probe->state == STATE_DAMAGED)
        report_finding(exam, "damaged", probe->path,
                       say(exam, "%s, so MIOpen throws when it gets there", probe->problem),
                       rewrite(exam, patient, "--salvage "));
    else if (probe->state == STATE_MISSING)
        report_useless(exam, patient, "broken-link", "a link that leads to no file");
    else
        report_useless(exam, patient,
                       probe->state == STATE_TUNING  ? "tuning"
                       : probe->size < SMALLEST_READ ? "too-small"
                                                     : "not-a-store",
                       with_symptom(exam, probe, junk_message(probe)));
}

/* A reader of a WAL database must find its -wal and -shm files, or be able to make them. */
static bool wal_can_be_opened(struct exam *exam, const struct probe *probe)
{
    return may(keep(exam, path_directory(probe->real)), W_OK) ||
           (may(say(exam, "%s-wal", probe->real), R_OK) &&
            may(say(exam, "%s-shm", probe->real), R_OK));
}

/* Each cure rewrites the whole file, and so also cures what comes after it here. */
static bool check_rows(struct exam *exam, const struct patient *patient)
{
    const struct probe *probe = &patient->probe;
    if (probe->rows == 0)
        report_useless(exam, patient, "no-kernels", "a store with no kernel in it");
    else if (probe->for_other_gpu == probe->rows)
        report_useless(exam, patient, "other-arch",
                       say(exam,
                           "its kernels are for %s, whatever its name says, so MIOpen asks "
                           "for none of them",
                           probe->other_gpu));
    else if (probe->with_target_id)
        report_finding(exam, "target-id", probe->path,
                       say(exam,
                           "%zu of its %zu keys end in a target ID, as in %s. MIOpen asks for "
                           "%.*s, finds none of those, and compiles them",
                           probe->with_target_id, probe->rows, probe->target_id,
                           (int)strcspn(probe->target_id, ":"), probe->target_id),
                       rewrite(exam, patient, "--bare-mcpu "));
    else if (probe->unhashed)
        report_finding(exam, "old-schema", probe->path,
                       "its table is that of early 2020, with no hashes or sizes, so MIOpen says "
                       "\"Invalid fields in table\" and does not use it",
                       rewrite(exam, patient, ""));
    else if (probe->wal && !wal_can_be_opened(exam, probe))
        report_finding(exam, "wal", probe->path,
                       "it is in WAL mode, in a directory that you cannot write, so SQLite cannot "
                       "make its -shm file and MIOpen throws \"unable to open database file\"",
                       rewrite(exam, patient, ""));
    else
        return true;
    return false;
}

bool store_examine(struct exam *exam, const char *path, const char *place,
                   const struct target *target, struct digest_set *keys)
{
    struct patient patient = {probe_rows(exam, path, target ? target->arch : NULL, keys), place,
                              target};
    const struct probe *probe = &patient.probe;
    if (probe->state == STATE_BUSY)
        report_note(exam, "busy", path, "is being written; run kdb doctor again later", NULL);
    else if (probe->state != STATE_SOUND)
        report_unopened(exam, &patient);
    if (probe->state != STATE_SOUND || !check_rows(exam, &patient))
        return false;
    report_note(exam, "system-store", path,
                say(exam, "a system store that MIOpen can read, with %zu kernel%s", probe->rows,
                    plural(probe->rows)),
                NULL);
    if (probe->wal)
        report_note(exam, "wal-for-others", path,
                    "is in WAL mode, which can fail for users who cannot write to its directory",
                    rewrite(exam, &patient, ""));
    return true;
}
