/* kdb edit: a kernel's source in the user's editor, and the result as an override. */
#include "base/clock.h"
#include "base/executable.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/text.h"
#include "kdb/cli/override.h"
#include "kdb/cli/resource_diff.h"
#include "kdb/cli/subject.h"
#include "kdb/code/assembler.h"
#include "kdb/code/round_trip.h"

#include <fcntl.h>
#include <signal.h>

#define TEXT_MAX ((size_t)1 << 30)

/* The last line of the text, for --resume. */
#define ORIGIN "// kdb edit took this from the kernel with md5 "

struct session {
    const struct call *call;
    unsigned cu;
    char *path;             /* the kernel's */
    struct buffer original; /* its bytes */
    struct buffer source;   /* empty if the user's text is taken up again */
    char *file, *directory; /* of the text; the second only if it was made here */
};

static void session_free(struct session *session)
{
    free(session->path);
    buffer_free(&session->original);
    buffer_free(&session->source);
    free(session->file);
    free(session->directory);
}

/* No store stays open while the editor runs. */
static bool open_kernel(const struct session *session, struct subject *subject, struct error *err)
{
    const char *typed = session->path ? session->path : session->call->operands[1];
    return override_open(&subject->files, session->call, session->cu, err) &&
           (subject->file = override_find(&subject->files, typed, err)) &&
           ((subject->file->name.data && subject->file->args.data) ||
            fail_at(err, EINVAL, subject->file->path,
                    "its key is unknown, so MIOpen could not load it")) &&
           subject_load(subject, err);
}

static bool write_text(struct session *session, struct error *err)
{
    const char *parent = getenv("TMPDIR"), *name = path_base(session->path);
    AUTO_FREE char *directory =
        allocated(path_join(parent && *parent ? parent : "/tmp", "kdb-edit.XXXXXX"), err);
    if (!directory || !(mkdtemp(directory) || fail_errno_at(err, directory, "cannot make it")))
        return false;
    session->directory = STEAL(directory);
    session->file =
        allocated(text_format("%s/%.*s.s", session->directory, (int)strcspn(name, "."), name), err);
    AUTO_CLOSE int fd =
        session->file ? open(session->file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    return session->file && ((fd >= 0 && io_write(fd, buffer_span(&session->source))) ||
                             fail_on_path(err, session->file));
}

static bool prepare(struct session *session, struct error *err)
{
    AUTO_SUBJECT struct subject subject = {0};
    const char *resumed = call_option(session->call, "resume");
    if (!open_kernel(session, &subject, err) ||
        !(session->path = allocated(strdup(subject.file->path), err)))
        return false;
    session->original = subject.loaded.object;
    subject.loaded.object = (struct buffer){0};
    if (resumed)
        return (access(resumed, R_OK) == 0 || fail_on_path(err, resumed)) &&
               (session->file = allocated(path_absolute(resumed), err));
    struct span original = buffer_span(&session->original);
    if (!round_trip_source(original, subject.file->arch, &session->source, err)) {
        error_prefix(err, "%s", session->path);
        return false;
    }
    buffer_printf(&session->source, ORIGIN "%s\n", md5_format(md5_of(original)).text);
    return buffer_ok(&session->source, err) && write_text(session, err);
}

static void ignore(int number)
{
    (void)number;
}

static bool run_editor(const char *file, struct error *err)
{
    /* The variable may hold options, as for git. The file's name stays text. */
    static const char script[] = "eval \"${VISUAL:-${EDITOR:-vi}}\" '\"$1\"'";
    /* The terminal's keys are the editor's. Unlike SIG_IGN, a handler is not inherited. */
    sighandler_t interrupt = signal(SIGINT, ignore), quit = signal(SIGQUIT, ignore);
    signal(SIGCHLD, SIG_DFL);
    pid_t child =
        executable_start((const char *[]){"/bin/sh", "-c", script, "kdb edit", file, NULL}, NULL,
                         (int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, -1});
    bool edited = child >= 0 ? executable_wait(child) ||
                                   fail(err, EIO, "the editor failed, so nothing was stored")
                             : fail_errno(err, "cannot run the editor");
    signal(SIGINT, interrupt);
    signal(SIGQUIT, quit);
    return edited;
}

static bool was_replaced(const struct session *session, struct span now)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    struct md5 origin;
    const char *line =
        !session->source.size && subject_read_file(session->file, TEXT_MAX, &text, &ignored)
            ? span_find(buffer_span(&text), ORIGIN)
            : NULL;
    if (line && md5_parse(span_head(span_of(line + strlen(ORIGIN)), MD5_DIGITS), &origin))
        return !md5_equal(origin, md5_of(now));
    return !span_equal(now, buffer_span(&session->original));
}

static bool store(const struct session *session, struct error *err)
{
    AUTO(new_kernel_free) struct new_kernel kernel = {0};
    AUTO_SUBJECT struct subject subject = {0};
    AUTO_RESOURCE_DIFF struct resource_diff diff = {0};
    AUTO_BUFFER struct buffer changes = {0};
    struct span original = buffer_span(&session->original);
    log_hide(LOG_CLASS_LAYOUT); /* The first opening has said it. */
    if (!assembler_build_file(session->file, &kernel.object, err) ||
        !open_kernel(session, &subject, err))
        return false;
    log_show(LOG_CLASS_LAYOUT);
    if (was_replaced(session, buffer_span(&subject.loaded.object)) &&
        !call_option(session->call, "force"))
        return fail_at(err, ESTALE, session->path,
                       "it was replaced meanwhile, so nothing was stored");
    kernel.arch = subject.file->arch;
    kernel.name = subject.file->name;
    kernel.args = subject.file->args;
    if (resource_diff_read(&diff, original, buffer_span(&kernel.object), kernel.arch) &&
        !resource_diff_describe(&diff, &changes))
        buffer_add_text(&changes, "    no change in registers, LDS, scratch or occupancy\n");
    return override_put(subject.files.catalog, &kernel, session->file, session->call, err) &&
           output_write(buffer_span(&changes), err) && output_flush(err);
}

static bool is_untouched(const struct session *session)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    return session->source.size && subject_read_file(session->file, TEXT_MAX, &text, &ignored) &&
           span_equal(buffer_span(&text), buffer_span(&session->source));
}

static int edit(const struct call *call, struct error *err)
{
    AUTO(session_free) struct session session = {.call = call};
    if (!override_read_cu(call, &session.cu, err))
        return EXIT_WRONG_CALL;
    bool prepared = prepare(&session, err);
    int64_t start = clock_steady();
    bool done = prepared && run_editor(session.file, err);
    bool has_work = prepared && !is_untouched(&session);
    if (done && !has_work)
        log_info("nothing was changed, so nothing was stored%s",
                 clock_steady() - start < 2 * SECOND ? "; an editor that returns at once must be "
                                                       "told to wait, as in VISUAL='code --wait'"
                                                     : "");
    done = done && (!has_work || store(&session, err));
    if (!done && has_work) {
        AUTO_BUFFER struct buffer quoted = {0};
        shell_quote(&quoted, session.file);
        error_remedy(err, "your text is kept: add --resume %s", buffer_span(&quoted).data);
    } else if (session.directory) {
        if (session.file)
            unlink(session.file);
        rmdir(session.directory);
    }
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command edit_command = {
    .name = "edit",
    .summary = "Edit a kernel's assembly, and store the result where MIOpen will load it",
    .usage = "SOURCE PATH [OPTIONS]",
    .details =
        "PATH is as for 'kdb info'. It runs $VISUAL or $EDITOR, assembles the text, and shows\n"
        "the change in registers. The override goes into the user database or the empty\n"
        "directory that SOURCE starts with, else into MIOpen's own cache. 'kdb rm' undoes it.\n",
    .example = "  kdb edit auto 'igemm_fwd*fp16_bx0_ex0_bt128x128x32*x64.s.*'\n",
    .options = {OVERRIDE_OPTIONS,
                FORCE_OPTION,
                {"resume", "FILE", "go on with the text that an error left", 0}},
    .min_operands = 2,
    .max_operands = 2,
    .function = edit,
};
