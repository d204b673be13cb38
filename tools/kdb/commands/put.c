/* kdb put: stores one code object under a key, as a write through the mount would. */
#include "base/directory.h"
#include "base/log.h"
#include "base/path.h"
#include "kdb/cli/override.h"
#include "kdb/cli/subject.h"
#include "miopen/target.h"
#include "object/object.h"
#include "source/folder.h"
#include "source/own_cache.h"

#include <stdio.h>

struct put_request {
    const char *userdb, *file;
    bool only_file;  /* USERDB names one database */
    bool mode_given; /* an option or a name tells the XNACK mode */
    struct target target;
    struct new_kernel kernel;
};

static void request_free(struct put_request *request)
{
    new_kernel_free(&request->kernel);
}

static bool take_options(const struct call *call, struct put_request *request, struct error *err)
{
    const char *name = call_option(call, "name"), *args = call_option(call, "args");
    const char *arch = call_option(call, "arch");
    if (call_option(call, "userdb"))
        return fail(err, EINVAL,
                    "--userdb goes with a PATH" REMEDY "give it in the place of USERDB");
    if (!name || !args)
        return fail(err, EINVAL, "missing --%s" REMEDY "'kdb info' shows a kernel's key",
                    name ? "args" : "name");
    request->kernel.name = span_of(name);
    request->kernel.args = span_of(args);
    if (span_starts(request->kernel.args, PRIVATE_KEY_PREFIX))
        return fail(err, EINVAL,
                    "args that start with '" PRIVATE_KEY_PREFIX "' are reserved for drafts");
    if (arch && !target_is_arch(span_of(arch)))
        return fail(err, EINVAL, "--arch %s: not an arch, such as gfx942 or gfx90a_xnack", arch);
    snprintf(request->target.arch, ARCH_SIZE, "%s", arch ? arch : "");
    return true;
}

static bool has_no_key_options(const struct call *call, struct error *err)
{
    return !(call_option(call, "name") || call_option(call, "args") || call_option(call, "arch")) ||
           fail(err, EINVAL,
                "one argument too many: '%s'" REMEDY "give a PATH, or --name and --args",
                call->operands[2]);
}

static bool read_object(struct put_request *request, struct error *err)
{
    const char *path = request->file;
    struct buffer *object = &request->kernel.object;
    if (!subject_read_file(path, OBJECT_MAX, object, err))
        return false;
    return object_shape(buffer_span(object)) != OBJECT_CUT ||
           fail_at(err, EINVAL, path,
                   "it is %s, so nothing was stored" REMEDY "build or copy it again",
                   object->size ? "cut off" : "empty");
}

static bool check_userdb(struct put_request *request, struct error *err)
{
    const char *path = request->userdb;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        return true;
    request->only_file = exists || path_has_extension(path, ".ukdb");
    return !folder_is_system_store(path) ||
           fail_at(err, EROFS, path,
                   "a system store is never changed" REMEDY
                   "give a .ukdb file or MIOpen's cache directory, whose kernels take precedence");
}

static bool choose_arch(struct put_request *request, struct error *err)
{
    struct target *target = &request->target, named;
    if (request->only_file && target_from_file_name(request->userdb, &named)) {
        if ((target->arch[0] && strcmp(target->arch, named.arch) != 0) ||
            (target->cu && target->cu != named.cu))
            return fail_at(err, EINVAL, request->userdb,
                           "its name disagrees with --arch or --cu" REMEDY
                           "give its directory instead");
        *target = named;
    }
    request->mode_given = target->arch[0] || strstr(request->kernel.args.data, ":xnack");
    if (!target->arch[0] && target_from_args(request->kernel.args, &named))
        memcpy(target->arch, named.arch, ARCH_SIZE);
    if (!target->arch[0])
        snprintf(target->arch, ARCH_SIZE, "%s",
                 object_gpu(buffer_span(&request->kernel.object)).text);
    return target_is_arch(span_of(target->arch)) ||
           fail_at(err, EINVAL, request->file,
                   "neither it nor its args tell which GPU it is for" REMEDY "give --arch");
}

/*
 * USERDB is the SOURCE too, but for MIOpen's cache, where that might pick another version. SOURCE
 * must be usable, so its directory stands in for a new file.
 */
static struct catalog *open_catalog(const struct put_request *request, struct error *err)
{
    AUTO_FREE char *path = path_absolute(request->userdb);
    if (!path)
        return fail_null_at(err, errno, request->userdb, "%s", strerror(errno));
    struct stat status;
    bool is_new = request->only_file && (stat(path, &status) != 0 || status.st_size == 0);
    AUTO_FREE char *top = allocated(is_new ? path_directory(path) : strdup(path), err);
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    bool is_source = request->only_file || !own_cache_may_be(path);
    if (!top || (access(top, F_OK) != 0 && !directory_make(top, err)) ||
        !(is_source ? source_spec_add(&spec, SOURCE_PATH, top, err)
                    : override_add_system(&spec, path, err)))
        return NULL;
    const struct catalog_config config = {
        .spec = &spec, .userdb = path, .cu = request->target.cu, .follow_miopen = true};
    return catalog_open(&config, err);
}

static bool store(struct put_request *request, const struct call *call, struct error *err)
{
    struct new_kernel *kernel = &request->kernel;
    kernel->arch = request->target.arch;
    AUTO(cleanup_catalog) struct catalog *catalog = open_catalog(request, err);
    /* Keys are the same in both modes, so the GPU decides. */
    const char *other =
        catalog && !request->mode_given ? catalog_other_mode(catalog, kernel->arch) : NULL;
    if (other && object_fits_xnack(buffer_span(&kernel->object), other))
        kernel->arch = other;
    if (!catalog && !error_has_reason(err))
        error_at(err, request->userdb);
    return catalog && override_put(catalog, kernel, request->file, call, err);
}

static void take_key(struct put_request *request, const struct tree_file *file)
{
    request->kernel.name = file->name;
    request->kernel.args = file->args;
    request->kernel.arch = request->target.arch;
    request->mode_given = true;
    snprintf(request->target.arch, ARCH_SIZE, "%s", file->arch);
}

/* The key is that of a file of SOURCE, or else in the attributes of a file in a mount. */
static bool put_at_path(struct put_request *request, const struct call *call, struct error *err)
{
    AUTO_SUBJECT struct subject subject = {0};
    const char *typed = call->operands[2];
    if (!read_object(request, err))
        return false;
    /* As a USERDB, it is made if absent. */
    if (!strchr(request->userdb, ':') && strcmp(request->userdb, "auto") != 0 &&
        access(request->userdb, F_OK) != 0 && subject_read_key(&subject, typed)) {
        take_key(request, subject.file);
        return check_userdb(request, err) && store(request, call, err);
    }
    if (!override_open(&subject.files, call, request->target.cu, err))
        return false;
    const struct tree_file *file = override_find(&subject.files, typed, err);
    if (!file && (err->code != ENOENT || !subject_read_key(&subject, typed)))
        return false;
    take_key(request, file ? file : subject.file);
    return ((request->kernel.name.data && request->kernel.args.data) ||
            fail_at(err, EINVAL, typed, "its key is unknown" REMEDY "give --name and --args")) &&
           override_put(subject.files.catalog, &request->kernel, request->file, call, err);
}

static int put(const struct call *call, struct error *err)
{
    AUTO(request_free)
    struct put_request request = {.userdb = call->operands[0], .file = call->operands[1]};
    if (!request.userdb[0])
        error_set(err, EINVAL, NULL, "USERDB is empty");
    if (!request.userdb[0] ||
        !(call->count > 2 ? has_no_key_options(call, err) : take_options(call, &request, err)) ||
        !override_read_cu(call, &request.target.cu, err))
        return EXIT_WRONG_CALL;
    if (call->count > 2)
        return put_at_path(&request, call, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!check_userdb(&request, err) || !read_object(&request, err) ||
        !choose_arch(&request, err) || !store(&request, call, err))
        return EXIT_FAILURE;
    if (!span_ends(request.kernel.name, ".o"))
        log_warning("MIOpen asks for names that end in .o, such as '%.*s.o'",
                    SPAN_BRIEF(request.kernel.name));
    return EXIT_SUCCESS;
}

const struct command put_command = {
    .name = "put",
    .summary = "Store a code object in a user database, where MIOpen looks first",
    .usage = "USERDB FILE [PATH] [--name NAME --args ARGS] [OPTIONS]",
    .details = "USERDB is a .ukdb file or a directory, and is made if absent. FILE may be -.\n"
               "The arch is that of USERDB's name, else of -mcpu= in ARGS, else of the code\n"
               "object. A file that is cut off is refused. It prints the kernel's path.\n"
               "With 'kdb put SOURCE FILE PATH', the key is that of a kernel, as for 'kdb edit'.\n"
               "A code object that MIOpen could not launch like the one beneath is refused.\n",
    .example = "  kdb put ~/.cache/miopen rebuilt.co --name naive_conv.cpp.o \\\n"
               "      --args ' -DMIOPEN_USE_FP32=1 -mcpu=gfx942'\n"
               "  kdb put auto rebuilt.co 'naive_conv.cpp.cef1*'\n",
    .options = {{"name", "NAME", "the key's kernel_name, with its .o", 0},
                {"args", "ARGS", "the key's kernel_args; every space counts", 0},
                {"arch", "ARCH", "the arch, such as gfx942 or gfx90a_xnack", 0},
                OVERRIDE_OPTIONS,
                FORCE_OPTION},
    .min_operands = 2,
    .max_operands = 3,
    .function = put,
};
