#include "kdb/run/uses.h"

#include "base/clock.h"
#include "base/flock.h"
#include "base/path.h"
#include "base/use.h"
#include "kdb/run/loaded.h"

#include <fcntl.h>

#define FIRST_RECORD (60 * SECOND)
#define RECORD_INTERVAL (15 * FIRST_RECORD)
#define PRUNE_PATIENCE (5 * SECOND)
#define NOTES_AT_ONCE 65536

void uses_begin(struct uses *uses, const struct run_config *config)
{
    struct error ignored; /* A prune that is slow, or no lock at all, must not stop the job. */
    AUTO_FREE char *path = path_join(config->state, RUNNING_FILE);
    *uses =
        (struct uses){config, .running = flock_open(path), .due = clock_steady() + FIRST_RECORD};
    flock_share(uses->running, clock_steady() + PRUNE_PATIENCE, &ignored);
}

char *uses_path(const char *scratch)
{
    return path_join(scratch, LOADED_DIRECTORY "/" USE_FILE);
}

static void read_notes(struct uses *uses)
{
    AUTO_CLOSE int fd = open(uses->notes, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    for (bool more = fd >= 0; more;) {
        AUTO_BUFFER struct buffer notes = {0};
        AUTO(digest_set_free) struct digest_set fresh = {0};
        more = buffer_read_at(&notes, fd, uses->read, NOTES_AT_ONCE) && notes.size == NOTES_AT_ONCE;
        for (size_t at = 0; notes.size - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
            uint64_t digest;
            memcpy(&digest, notes.data + at, sizeof digest);
            uses->read += sizeof digest;
            if (!digest_set_has(&uses->used, digest))
                digest_set_add(&fresh, digest);
        }
        digest_set_merge(&uses->used, &fresh);
    }
}

void uses_poll(struct uses *uses)
{
    if (!uses->notes)
        return;
    read_notes(uses);
    struct error ignored;
    if (clock_steady() < uses->due)
        return;
    uses->due = clock_steady() + RECORD_INTERVAL;
    if (uses->read)
        uses_record(uses->config, &uses->used, uses->config->state, &ignored);
}

void uses_add_compiled(struct uses *uses, const struct census *census)
{
    for (size_t i = 0; i < census->new_keys.count; i++)
        digest_set_add(&uses->used, usage_digest(census->new_keys.items[i]));
}

/* By absolute paths, since whoever prunes has another working directory. */
static char *print_stores(const struct run_config *config)
{
    struct error ignored;
    AUTO_SOURCE_SPEC struct source_spec given = {0}, stores = {0};
    if (config->given_source)
        source_spec_parse(&given, config->given_source, &ignored);
    if (config->sysdb)
        source_spec_add(&given, SOURCE_PATH, config->sysdb, &ignored);
    for (size_t i = 0; i < given.count; i++) {
        AUTO_FREE char *path = path_absolute(given.parts[i].path);
        if (path && given.parts[i].kind != SOURCE_LIBS)
            source_spec_add(&stores, given.parts[i].kind, path, &ignored);
    }
    return source_spec_print(&stores);
}

bool uses_record(const struct run_config *config, struct digest_set *used, const char *cache,
                 struct error *err)
{
    AUTO(usage_free) struct usage usage = {.time = clock_wall() / SECOND};
    AUTO_FREE char *stores = cache == config->state ? print_stores(config) : NULL;
    const char *const facts[USAGE_FACTS] = {config->version, config->library, stores};
    for (size_t i = 0; i < USAGE_FACTS; i++)
        buffer_add_text(&usage.facts[i], facts[i] ? facts[i] : "");
    size_t count;
    const uint64_t *digests = digest_set_values(used, &count);
    for (size_t i = 0; i < count; i++)
        usage_add(&usage, digests[i], usage.time);
    return usage_record(&usage, cache, err);
}

void uses_free(struct uses *uses)
{
    if (uses->config)
        cleanup_close(&uses->running);
    free(uses->notes);
    digest_set_free(&uses->used);
}
