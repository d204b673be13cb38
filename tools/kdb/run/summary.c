#include "kdb/run/summary.h"

#include "base/directory.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/stamp.h"
#include "base/text.h"
#include "base/tmpfile.h"
#include "kdb/cli/problems.h"

#include <fcntl.h>
#include <sys/wait.h>

#define REPORT_VERSION 1

void summary_free(struct summary *summary)
{
    buffer_free(&summary->remark);
    census_free(&summary->kernels);
    census_free(&summary->rocfft);
    searches_free(&summary->searches);
}

static size_t count_compiled(const struct summary *summary)
{
    return summary->kernels.new_keys.count + summary->keyless;
}

static bool did_work(const struct summary *summary)
{
    return count_compiled(summary) || summary->rocfft.new_keys.count || summary->searches.count;
}

static bool is_reached(const struct summary *summary)
{
    return summary->sight.saw_miopen || count_compiled(summary) || summary->searches.count;
}

static bool has_blind_spot(const struct summary *summary)
{
    return !summary->served || summary->sight.hides_compiles || summary->sight.hides_searches;
}

static void add_count(struct buffer *line, const char *verb, size_t count, const char *noun,
                      bool may_be_more)
{
    if (may_be_more && !count)
        buffer_printf(line, "%s an unknown number of %ss", verb, noun);
    else
        buffer_printf(line, "%s %s%zu %s%s", verb, may_be_more ? "at least " : "", count, noun,
                      plural(count));
}

static void add_work(struct buffer *line, const struct summary *summary)
{
    add_count(line, "compiled", count_compiled(summary), "kernel", summary->sight.hides_compiles);
    if (summary->rocfft.new_keys.count)
        add_count(line, " and", summary->rocfft.new_keys.count, "rocFFT kernel", false);
    add_count(line, ", searched", summary->searches.count, "problem",
              summary->sight.hides_searches);
}

static void add_traffic(struct buffer *line, const char *verb, const struct traffic *traffic)
{
    add_count(line, verb, traffic->kernels, "kernel", false);
    if (traffic->rocfft)
        add_count(line, ",", traffic->rocfft, "rocFFT kernel", false);
    add_count(line, " and", traffic->records, "record", false);
}

void summary_log(const struct summary *summary)
{
    const struct run_config *config = summary->config;
    const struct census *kernels = &summary->kernels;
    AUTO_BUFFER struct buffer line = {0};
    if (is_reached(summary)) {
        buffer_add_text(&line, did_work(summary) || has_blind_spot(summary) ? "" : "warm: ");
        add_work(&line, summary);
    } else if (summary->rocfft.new_keys.count) {
        add_count(&line, "compiled", summary->rocfft.new_keys.count, "rocFFT kernel", false);
    } else {
        buffer_add_text(&line, "nothing to count");
        buffer_add_text(&line, summary->remark.size ? "" : "; its MIOpen ran without kdb");
    }
    if (kernels->replaced)
        add_count(&line, ", replaced", kernels->replaced, "kernel", false);
    if (kernels->new_keys.count || kernels->replaced)
        buffer_printf(&line, "; saved in %s", kernels->place ? kernels->place : config->userdb);
    if (config->packs) {
        add_traffic(&line, "; took", &summary->taken);
        buffer_add_text(&line, " from the shared cache");
    }
    if (traffic_total(&summary->given))
        add_traffic(&line, ", published", &summary->given);
    else if (config->packs && !config->shared_read_only)
        buffer_add_text(&line, ", gave it nothing");
    log_info("%s%s", buffer_span(&line).data, buffer_span(&summary->remark).data);
}

bool summary_is_warm(const struct summary *summary, struct error *err)
{
    AUTO_BUFFER struct buffer work = {0};
    add_work(&work, summary);
    if (did_work(summary))
        return fail(err, ECANCELED, "--expect-warm: the job %s", buffer_span(&work).data);
    return !has_blind_spot(summary) ||
           fail(err, ECANCELED, "--expect-warm: the job may have %s where kdb could not count it",
                summary->served && !summary->sight.hides_compiles ? "searched"
                                                                  : "compiled or searched");
}

static json_t *keys_to_json(const struct census *census)
{
    json_t *array = json_array();
    for (size_t i = 0; i < census->new_keys.count; i++) {
        const struct store_key *key = census->new_keys.items[i];
        json_t *object = json_object();
        json_put_text(&object, "arch", key->arch);
        json_put_text(&object, "name", key->name);
        json_put_text(&object, "args", key->args);
        json_push(&array, object);
    }
    return array;
}

static json_t *searches_to_json(const struct searches *searches)
{
    json_t *array = json_array();
    for (struct tuning_walk at = {.set = &searches->found}; tuning_next(&at);) {
        const struct listed_problem problem = problem_at(
            &searches->all, tuning_set_find(&searches->all, at.file->name), at.record->key);
        json_push(&array, problem_to_json(&problem));
    }
    return array;
}

static json_t *traffic_to_json(const struct traffic *traffic)
{
    json_t *object = json_object();
    json_put_number(&object, "kernels", traffic->kernels);
    json_put_number(&object, "rocfft_kernels", traffic->rocfft);
    json_put_number(&object, "records", traffic->records);
    return object;
}

static json_t *shared_to_json(const struct summary *summary)
{
    const struct run_config *config = summary->config;
    if (!summary->served || !config->packs)
        return json_null();
    json_t *object = json_object();
    json_put_string(&object, "directory", config->packs);
    json_put(&object, "read_only", json_boolean(config->shared_read_only));
    json_put(&object, "took", traffic_to_json(&summary->taken));
    json_put(&object, "published", traffic_to_json(&summary->given));
    return object;
}

static json_t *to_json(const struct summary *summary)
{
    const struct run_config *config = summary->config;
    bool served = summary->served, exited = WIFEXITED(summary->status);
    json_t *top = json_object();
    json_put_number(&top, "version", REPORT_VERSION);
    json_put(&top, "exit_status",
             exited ? json_integer(WEXITSTATUS(summary->status)) : json_null());
    json_put(&top, "signal", exited ? json_null() : json_integer(WTERMSIG(summary->status)));
    json_put(&top, "reached", json_boolean(is_reached(summary)));
    json_put(&top, "complete", json_boolean(!has_blind_spot(summary)));
    json_put(&top, "warm",
             json_boolean(is_reached(summary) && !did_work(summary) && !has_blind_spot(summary)));
    json_put_string(&top, "library", config->library);
    json_put_string(&top, "userdb", served ? config->userdb : NULL);
    json_put_string(&top, "tuning", served ? config->tuning : NULL);
    json_put(&top, "compiled", keys_to_json(&summary->kernels));
    json_put_number(&top, "compiled_without_key", summary->keyless);
    json_put(&top, "compiled_rocfft", keys_to_json(&summary->rocfft));
    json_put_number(&top, "replaced", summary->kernels.replaced);
    json_put(&top, "searched", searches_to_json(&summary->searches));
    json_put(&top, "shared", shared_to_json(summary));
    return top;
}

/* Such as /dev/stderr, a pipe or the job's own log, which must not be replaced. */
static bool is_stream(const char *path)
{
    struct stat status, output;
    if (path_is_under(path, "/dev/fd") || path_is_under(path, "/proc") ||
        span_starts(span_of(path), "/dev/std"))
        return true;
    if (stat(path, &status) != 0)
        return false;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &output) == 0 && stat_same_file(&output, &status))
            return true;
    return !S_ISREG(status.st_mode);
}

static int open_parent(const char *path, struct error *err)
{
    AUTO_FREE char *parent = allocated(path_directory(path), err);
    return parent ? directory_open(parent, false, err) : -1;
}

char *summary_check_report(const char *given, struct error *err)
{
    struct stat status;
    AUTO_FREE char *path = given[0] ? path_absolute(given) : NULL;
    if (!path || span_ends(span_of(given), "/") ||
        (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return fail_null(err, EINVAL, "option '--report' needs the name of a file, not '%s'",
                         given);
    if (is_stream(path))
        return STEAL(path);
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &status, err);
    AUTO_CLOSE int parent = real ? open_parent(real, err) : -1;
    if (parent >= 0 && faccessat(parent, ".", W_OK, 0) == 0) {
        /* An earlier run's must not pass for that of one that fails to start, or is killed. */
        unlinkat(parent, path_base(real), 0);
        return STEAL(real);
    }
    return fail_null_at(err, EINVAL, given, "cannot write the report there: %s",
                        strerror(parent < 0 ? err->code : errno));
}

bool summary_write(const struct summary *summary, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!json_format(to_json(summary), &text, err))
        return false;
    if (is_stream(path)) {
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        return (fd >= 0 && io_write(fd, buffer_span(&text))) ||
               fail_errno_at(err, path, "cannot write the report");
    }
    AUTO_CLOSE int parent = open_parent(path, err);
    AUTO_TMPFILE(file);
    return parent >= 0 &&
           ((tmpfile_open(&file, parent, ".", file_rights_inherited(parent)) &&
             io_write(file.fd, buffer_span(&text)) && tmpfile_commit(&file, path_base(path))) ||
            fail_errno_at(err, path, "cannot write the report"));
}
