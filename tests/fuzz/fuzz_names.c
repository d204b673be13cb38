/* The input is taken as a kernel_name, as a stem, as a file's name and as a store's name. */
#include "fuzz.h"

#include "base/text.h"
#include "catalog/naming.h"
#include "miopen/target.h"

#include <linux/limits.h>

static void check_component(const char *name)
{
    REQUIRE(name[0] && strlen(name) <= NAME_MAX);
    REQUIRE(strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
    for (; *name; name++)
        REQUIRE(*name != '/' && !text_is_control(*name));
}

static void check_name(struct span name)
{
    struct stem stem = stem_of(name);
    AUTO_BUFFER struct buffer back = {0};
    bool reversible = stem_to_name(span_of(stem.text), &back);
    REQUIRE(reversible != stem_is_cut(span_of(stem.text)));
    REQUIRE(!reversible || span_equal(buffer_span(&back), name));

    struct stem scratch;
    struct error err;
    struct file_name file = naming_file(stem.text, md5_of(name), DIGEST_DIGITS);
    const char *directory = naming_solver(stem.text, &scratch);
    check_component(directory);
    check_component(file.text);
    REQUIRE(naming_is_kernel(directory, file.text, &err));
    struct span found;
    struct span digest;
    REQUIRE(naming_split(file.text, &found, &digest) && span_is(found, stem.text));
}

static void check_stem(struct span stem)
{
    AUTO_BUFFER struct buffer name = {0};
    if (stem_to_name(stem, &name))
        REQUIRE(span_is(stem, stem_of(buffer_span(&name)).text));
}

static void check_file(const char *file)
{
    struct span stem;
    struct span digest;
    struct error err;
    bool is_kernel = naming_is_kernel("k", file, &err);
    if (!naming_split(file, &stem, &digest)) {
        REQUIRE(!is_kernel);
        return;
    }
    struct md5 md5;
    AUTO_FREE char *text = input_string(stem);
    REQUIRE(md5_parse(digest, &md5));
    REQUIRE(strcmp(naming_file(text, md5, digest.size).text, file) == 0);
}

static void check_target(const struct target *target)
{
    struct target back;
    REQUIRE(target_is_arch(span_of(target->arch)));
    REQUIRE(target_parse(span_of(target_format(target).text), &back));
    REQUIRE(strcmp(back.arch, target->arch) == 0 && back.cu == target->cu);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = input_span(data, size);
    AUTO_FREE char *text = input_string(input);
    check_name(input);
    check_stem(input);
    check_file(text);

    struct target target;
    bool parsed = target_parse(input, &target);
    REQUIRE(target_is_arch(input) == (parsed && target.cu == 0));
    if (parsed)
        check_target(&target);
    if (target_from_file_name(text, &target))
        check_target(&target);
    return 0;
}
