#include "kdb/doctor/cure.h"

#include "base/digest.h"
#include "base/path.h"
#include "base/shell.h"
#include "kdb/doctor/probe.h"

static const char *const sidecars[] = {"-wal", "-shm", "-journal"};

const char *quoted(struct exam *exam, const char *text)
{
    AUTO_BUFFER struct buffer word = {0};
    shell_quote(&word, text);
    return exam_buffer(exam, &word);
}

static const char *free_name(struct exam *exam, const char *path, const char *word, const char *end)
{
    const char *name = exam_text(exam, "%s.%s%s", path, word, end);
    for (unsigned n = 2; is_present(name); n++)
        name = exam_text(exam, "%s.%s%u%s", path, word, n, end);
    return name;
}

const char *cure_set_aside(struct exam *exam, const char *path)
{
    const char *aside = free_name(exam, path, "old", "");
    const char *cure = exam_text(exam, "mv %s %s", quoted(exam, path), quoted(exam, aside));
    for (size_t i = 0; i < COUNT_OF(sidecars); i++) {
        const char *sidecar = exam_text(exam, "%s%s", path, sidecars[i]);
        if (is_present(sidecar))
            cure = exam_text(exam, "%s && mv %s %s%s", cure, quoted(exam, sidecar),
                             quoted(exam, aside), sidecars[i]);
    }
    return cure;
}

const char *cure_mode(struct exam *exam, const char *path)
{
    /* What is in one of MIOpen's directories has most often lost the same rights. */
    bool is_miopens = has_mode_bit(path, S_IFDIR) &&
                      (span_ends(span_of(path), "/.config/miopen") ||
                       path_is_under(path, exam_text(exam, "%s/.cache/miopen", exam->home)));
    const char *cure =
        exam_text(exam, "chmod %su+rwX %s", is_miopens ? "-R " : "", quoted(exam, path));
    for (size_t i = 0; i < COUNT_OF(sidecars); i++)
        if (is_mine(exam_text(exam, "%s%s", path, sidecars[i])))
            cure = exam_text(exam, "%s %s%s", cure, quoted(exam, path), sidecars[i]);
    return cure;
}

struct maker maker_merge(struct exam *exam, const char *options, const struct source_spec *source)
{
    const char *word = quoted(exam, exam_own(exam, source_spec_print(source)));
    return (struct maker){exam_text(exam, "kdb merge %s%s -o", options, word),
                          strstr(options, "--salvage") ? MAKES_AND_FAILS : MAKES_WHOLE};
}

/* `clear` is NULL, or a command that frees `path` once the new store is complete. */
static const char *make_at(struct exam *exam, struct maker maker, const char *path,
                           const char *clear)
{
    if (!clear && maker.manner == MAKES_WHOLE)
        return exam_text(exam, "%s %s", maker.command, quoted(exam, path));
    const char *fresh = quoted(exam, free_name(exam, path, "new", ".kdb"));
    const char *made = maker.manner == MAKES_AND_FAILS
                           ? exam_text(exam, "%s %s; test -s %s", maker.command, fresh, fresh)
                           : exam_text(exam, "%s %s", maker.command, fresh);
    if (clear)
        made = exam_text(exam, "%s && %s", made, clear);
    made = exam_text(exam, "%s && mv %s %s", made, fresh, quoted(exam, path));
    return maker.manner == MAKES_IN_STEPS ? exam_text(exam, "{ %s || ! rm -f %s; }", made, fresh)
                                          : made;
}

/* The variable moves the tuning and model files too, so each of them gets a link. */
static const char *install_privately(struct exam *exam, struct maker maker, const char *path,
                                     const char *directory)
{
    const char *top = can_access(exam->home, W_OK | X_OK)
                          ? exam_text(exam, "%s/.local/share", exam->home)
                          : exam_text(exam, "/var/tmp/kdbfs-%u", geteuid());
    const char *links =
        exam_text(exam, "%s/miopen-db-%08x", top, (unsigned)digest_of(span_of(directory), 0));
    const char *word = quoted(exam, links);
    const char *begin = exam_text(exam, "mkdir -p %s", word);
    if (can_access(directory, R_OK | X_OK))
        begin = exam_text(exam, "%s && { test -d %s || cp -rs --no-preserve=mode %s/. %s; }",
                          exam_text(exam, "mkdir -p %s", quoted(exam, top)), word,
                          quoted(exam, directory), word);
    const char *place = exam_text(exam, "%s/%s", links, path_base(path));
    const char *clear = NULL;
    if (is_present(path) || is_present(place))
        clear = exam_text(exam, "rm -f %s", quoted(exam, place));
    for (size_t i = 0; clear && i < COUNT_OF(sidecars); i++)
        if (is_present(exam_text(exam, "%s%s", path, sidecars[i])))
            clear = exam_text(exam, "%s %s%s", clear, quoted(exam, place), sidecars[i]);
    return exam_text(exam, "%s && %s && export MIOPEN_SYSTEM_DB_PATH=%s", begin,
                     make_at(exam, maker, place, clear), word);
}

const char *cure_install(struct exam *exam, struct maker maker, const char *path)
{
    const char *directory = exam_parent(exam, path);
    if (!can_access(nearest_present(exam, directory), W_OK | X_OK))
        return install_privately(exam, maker, path, directory);
    const char *cure =
        make_at(exam, maker, path, is_present(path) ? cure_set_aside(exam, path) : NULL);
    return is_present(directory)
               ? cure
               : exam_text(exam, "mkdir -p %s && %s", quoted(exam, directory), cure);
}

struct maker maker_rewrite(struct exam *exam, const char *options, const char *from)
{
    struct error ignored;
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    exam->out_of_memory |= !source_spec_add(&source, SOURCE_PATH, from, &ignored);
    return maker_merge(exam, options, &source);
}

const char *cure_rewrite(struct exam *exam, const char *options, const char *from, const char *path)
{
    return cure_install(exam, maker_rewrite(exam, options, from), path);
}
