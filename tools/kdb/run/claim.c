#include "kdb/run/claim.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/flock.h"
#include "base/io.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tmpfile.h"

#include <fcntl.h>
#include <stdio.h>

#define HEADING "kdbfs-userdb 1"
#define RECORD_MAX 4096
#define LOCK_PATIENCE (5 * SECOND)

struct claim claim_of(const char *build, const char *version, const char *tag)
{
    struct claim claim = {0};
    snprintf(claim.build, sizeof claim.build, "%s", build ? build : "");
    snprintf(claim.version, sizeof claim.version, "%s", version ? version : "");
    snprintf(claim.tag, sizeof claim.tag, "%s", tag ? tag : "");
    return claim;
}

static void read_part(struct span line, const char *name, char part[static NAME_MAX + 1])
{
    if (span_is(span_split(&line, ' '), name) && line.data)
        snprintf(part, NAME_MAX + 1, "%.*s", (int)line.size, line.data);
}

struct claim claim_read(const char *directory)
{
    AUTO_FREE char *path = path_join(directory, CLAIM_FILE);
    AUTO_CLOSE int fd = path ? safe_open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0) : -1;
    if (fd < 0)
        return (struct claim){.unreadable = errno != ENOENT && errno != ENOTDIR};
    AUTO_BUFFER struct buffer text = {0};
    if (!buffer_read_at(&text, fd, 0, RECORD_MAX) ||
        !span_starts(buffer_span(&text), HEADING "\n") || !span_ends(buffer_span(&text), "\n"))
        return (struct claim){.unreadable = true};
    struct claim claim = {0};
    for (struct span rest = buffer_span(&text); rest.data;) {
        struct span line = span_split(&rest, '\n');
        read_part(line, "build", claim.build);
        read_part(line, "version", claim.version);
        read_part(line, "tag", claim.tag);
    }
    return claim;
}

static bool both_are(const char *a, const char *b)
{
    return a[0] && strcmp(a, b) == 0;
}

bool claim_admits(const struct claim *owner, const struct claim *ours)
{
    bool same_tag = both_are(owner->tag, ours->tag);
    if (owner->unreadable)
        return false;
    if (!owner->build[0])
        return same_tag || !owner->tag[0] || !ours->tag[0];
    /* With none found, the job's processes are held to the owner as they load their library. */
    if (!ours->build[0])
        return true;
    /* A tag joins builds, but not versions. */
    return both_are(owner->build, ours->build) ||
           (same_tag && strcmp(owner->version, ours->version) == 0);
}

static bool adds_to(const struct claim *owner, const struct claim *ours)
{
    return !owner->build[0] && claim_admits(owner, ours) &&
           (ours->build[0] || (ours->tag[0] && !owner->tag[0]));
}

/* Closing the result unlocks. The directory is the user's, who may hold its lock for any reason. */
static int lock_directory(int directory)
{
    struct error ignored;
    int fd = openat(directory, ".", O_RDONLY | O_CLOEXEC);
    flock_take(fd, clock_steady() + LOCK_PATIENCE, &ignored);
    return fd;
}

static void write_part(struct buffer *text, const char *name, const char *part)
{
    if (part[0])
        buffer_printf(text, "%s %s\n", name, part);
}

bool claim_take(const char *directory, const struct claim *ours, struct claim *before,
                struct error *err)
{
    *before = claim_read(directory);
    if (!adds_to(before, ours))
        return true;
    AUTO_CLOSE int fd = directory_open(directory, false, err);
    if (fd < 0)
        return false;
    AUTO_CLOSE __attribute__((unused)) int lock = lock_directory(fd);
    *before = claim_read(directory);
    if (!adds_to(before, ours))
        return true;
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, HEADING "\n");
    write_part(&text, "build", ours->build);
    write_part(&text, "version", ours->version);
    write_part(&text, "tag", ours->tag[0] ? ours->tag : before->tag);
    /* Whoever can reach the userdb must be able to tell whose it is, whatever the umask. */
    struct file_rights rights = file_rights_inherited(fd);
    rights.mode = 0644;
    AUTO_TMPFILE(file);
    return buffer_ok(&text, err) &&
           ((tmpfile_open(&file, fd, ".", rights) && io_write(file.fd, buffer_span(&text)) &&
             fsync(file.fd) == 0 && tmpfile_commit(&file, CLAIM_FILE)) ||
            fail_errno_at(err, directory, "cannot keep kernels there"));
}

void claim_drop(const char *directory, const struct claim *ours)
{
    struct error ignored;
    AUTO_CLOSE int fd = directory_open(directory, false, &ignored);
    AUTO_CLOSE __attribute__((unused)) int lock = lock_directory(fd);
    struct claim owner = claim_read(directory);
    AUTO_ACTING(acting);
    if (both_are(owner.build, ours->build) && act_as_owner_of(&acting, fd))
        unlinkat(fd, CLAIM_FILE, 0);
}
