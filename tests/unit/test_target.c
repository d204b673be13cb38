#include "base/text.h"
#include "miopen/target.h"

#include "sandbox.h"

static void file_names_give_arch_and_count(void **state)
{
    (void)state;
    static const struct {
        const char *name, *arch;
        unsigned cu;
    } cases[] = {
        {"/gfx900/Copy of GFX90a6e (1).kdb", "gfx90a", 110},
        {"gfx90878.kdb", "gfx908", 120},
        {"gfx110060.kdb", "gfx1100", 96},
        {"gfx1030_36.kdb.bz2", "gfx1030", 36},
        {"gfx90a_xnack68.ukdb", "gfx90a_xnack", 104},
        {"gfx906_nosramecc_xnack_60.kdb", "gfx906_nosramecc_xnack", 60},
        {"gfx942130_old.kdb", "gfx942", 304},
        {"gfx942 (1).kdb", "gfx942", 0},
        {"gfx942cache.kdb", "gfx942", 0},
        {"gfx-for-gfx942_2024.kdb", "gfx942", 0},
    };
    struct target target;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(target_from_file_name(cases[i].name, &target));
        assert_string_equal(target.arch, cases[i].arch);
        assert_int_equal(target.cu, cases[i].cu);
    }
    assert_false(target_from_file_name("/gfx942/kernels.kdb", &target));
    assert_false(target_from_file_name("gfx94.kdb", &target));
}

static void every_count_survives_formatting(void **state)
{
    (void)state;
    assert_string_equal(target_format(&(struct target){"gfx900", 64}).text, "gfx900_64");
    assert_string_equal(target_format(&(struct target){"gfx942", 304}).text, "gfx942130");
    struct target targets[] = {{"gfx90a", 0}, {"gfx1100", 0}, {"gfx90a_sramecc", 0}}, parsed;
    for (struct target *target = targets; target < targets + COUNT_OF(targets); target++) {
        for (; target->cu <= CU_MAX; target->cu++) {
            struct target_name name = target_format(target);
            assert_true(target_parse(span_of(name.text), &parsed));
            assert_string_equal(parsed.arch, target->arch);
            assert_int_equal(parsed.cu, target->cu);
            assert_int_equal(target_is_arch(span_of(name.text)), target->cu == 0);
        }
    }
}

static void whole_names_are_parsed_strictly(void **state)
{
    (void)state;
    static const char *const names[] = {"",        "gfx",      "gfx110",   "GFX942",
                                        "gfx942_", "gfx942_0", "gfx942 1", "gfx942fffffffff"};
    struct target target;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_false(target_parse(span_of(names[i]), &target));
        assert_false(target_is_arch(span_of(names[i])));
    }
    assert_false(target_is_arch((struct span){"gfx94\0", 6}));
}

static const char *arch_of(const char *file, const char *known_as)
{
    static struct target target;
    static struct error err;
    AUTO(cleanup_store) struct store *store = store_open(sandbox_path(file), STORE_FROZEN, &err);
    assert_non_null(store);
    return target_of_store(store, known_as, &target, &err) ? target.arch : words_of(&err);
}

static void names_come_before_args(void **state)
{
    (void)state;
    sandbox_store("gfx908.kdb", " -mcpu=gfx942", span_of("x"));
    assert_string_equal(arch_of("gfx908.kdb", "gfx900.kdb"), "gfx900");
    assert_string_equal(arch_of("gfx908.kdb", "link.kdb"), "gfx908");
}

static void args_tell_the_arch_of_a_renamed_store(void **state)
{
    (void)state;
    sandbox_store("a", "kdbfs: -mcpu=gfx900", span_of("x"));
    sandbox_store("a", " -O3", span_of("x"));
    sandbox_store("a", " -mcpu=gfx908  -mcpu=gfx90a:sramecc+:xnack+", span_of("x"));
    assert_string_equal(arch_of("a", "a"), "gfx90a_xnack");
}

static void elf_flags_are_the_last_resort(void **state)
{
    (void)state;
    /* An ELF header for AMDGPU, whose flags say gfx942. */
    static const char elf[64] = {0x7f, 'E',       'L',      'F',         2,
                                 1,    1,         64,       3,           [16] = 3,
                                 0,    (char)224, [20] = 1, [48] = 0x4c, [52] = 64};
    sandbox_store("a", "-O1", span_of("no code object"));
    assert_contains(arch_of("a", "/b/a.kdb"), "/b/a.kdb: neither");
    assert_contains(arch_of("a", "/b/a.kdb"), "rename the file");
    sandbox_store("a", "-O2", (struct span){elf, sizeof elf});
    assert_string_equal(arch_of("a", "a"), "gfx942");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(file_names_give_arch_and_count),
        cmocka_unit_test(every_count_survives_formatting),
        cmocka_unit_test(whole_names_are_parsed_strictly),
        SANDBOXED(names_come_before_args),
        SANDBOXED(args_tell_the_arch_of_a_renamed_store),
        SANDBOXED(elf_flags_are_the_last_resort),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
