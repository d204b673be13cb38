#include "miopen/gpus.h"
#include "object/gpu.h"

#include "sandbox.h"

static const char *const variables[] = {
    "HSA_OVERRIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION_3", "HSA_XNACK",
    "GPU_ENABLE_WGP_MODE",      "ROCR_VISIBLE_DEVICES",       "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",     "GPU_DEVICE_ORDINAL",         "MIOPEN_DEVICE_ARCH",
    "MIOPEN_DEVICE_CU",         "MIOPEN_DEBUG_ENFORCE_DEVICE"};

/* `settings` are NAME=VALUE words. */
static struct gpus find(const char *topology, const char *settings)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    AUTO_FREE char *copy = strdup(settings);
    for (char *rest = copy; rest && *rest;) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        setenv(name, value, 1);
    }
    return gpus_find(topology);
}

static void assert_names(const char *topology, const char *settings, const char *expected)
{
    struct gpus gpus = find(topology, settings);
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < gpus.count; i++)
        buffer_printf(&names, "%s%s", i ? " " : "", target_format(&gpus.list[i].target).text);
    if (!span_is(buffer_span(&names), expected))
        fail_msg("%s: \"%s\", not \"%s\"", settings, buffer_span(&names).data, expected);
}

/* A CPU, a node that a cgroup hides, then GPUs 0 to 3, which the runtime calls nodes 1, 2, 3, 9. */
static void make_nodes(void)
{
    sandbox_run("node() { mkdir $1; printf 'simd_count %s\\nsimd_per_cu %s\\n"
                "gfx_target_version %s\\nunique_id %s\\n' $2 $3 $4 $5 > $1/properties; }\n"
                "node 0 0 0 0 0; mkdir 1; node 2 1216 4 90402 $((0x1a2b000000000001))\n"
                "node 3 440 4 90010 $((0x1a2c000000000002)); node 4 56 2 100302 0\n"
                "node 10 1024 4 120500 255");
}

static void variables_rename_and_recount(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "gfx942130 gfx90a6e gfx1032_14 gfx1250100"},
        {"HSA_XNACK=1", "gfx942_xnack130 gfx90a_xnack6e gfx1032_14 gfx1250100"},
        {"HSA_XNACK=0 GPU_ENABLE_WGP_MODE=0", "gfx942130 gfx90a6e gfx1032_28 gfx1250100"},
        {"HSA_OVERRIDE_GFX_VERSION_3=10.3.0", "gfx942130 gfx90a6e gfx1030_14 gfx1250100"},
        {"HSA_OVERRIDE_GFX_VERSION=9.0.10 HSA_OVERRIDE_GFX_VERSION_3=10.3.0",
         "gfx90a130 gfx90a6e gfx1030_14 gfx90a100"},
        {"HSA_OVERRIDE_GFX_VERSION=10.3", "gfx942130 gfx90a6e gfx1032_14 gfx1250100"},
        {"MIOPEN_DEVICE_CU=0x40", "gfx942_64 gfx90a_64 gfx1032_64 gfx1250_64"},
        {"MIOPEN_DEVICE_ARCH=gfx908 MIOPEN_DEVICE_CU=120 HSA_XNACK=1", "gfx90878"},
        {"MIOPEN_DEVICE_ARCH=gfx908:xnack+ HIP_VISIBLE_DEVICES=0", "gfx908_xnack130"},
        {"MIOPEN_DEBUG_ENFORCE_DEVICE=gfx950 MIOPEN_DEVICE_ARCH=gfx908 HIP_VISIBLE_DEVICES=2",
         "gfx950_14"},
    };
    make_nodes();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_names(".", cases[i][0], cases[i][1]);
    struct gpus gpus = find(".", "");
    assert_int_equal(gpus_cu_count(&gpus, "gfx90a_xnack"), 110);
    assert_int_equal(gpus_cu_count(&gpus, "gfx908"), 0);
}

static void variables_hide_and_reorder(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"ROCR_VISIBLE_DEVICES=2,0", "gfx1032_14 gfx942130"},
        {"ROCR_VISIBLE_DEVICES=2,0 HIP_VISIBLE_DEVICES=1", "gfx942130"},
        {"CUDA_VISIBLE_DEVICES=1", "gfx90a6e"},
        {"CUDA_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=0", "gfx942130"},
        {"HIP_VISIBLE_DEVICES=1,7,0", "gfx90a6e"},
        {"HIP_VISIBLE_DEVICES=-1", ""},
        {"ROCR_VISIBLE_DEVICES=", ""},
        {"ROCR_VISIBLE_DEVICES=GPU-1A2C,GPU-00000000000000ff,0", "gfx90a6e gfx1250100 gfx942130"},
        {"ROCR_VISIBLE_DEVICES=GPU-1a2", ""},
        /* As Slurm sets them. */
        {"ROCR_VISIBLE_DEVICES=1 GPU_DEVICE_ORDINAL=1", "gfx90a6e"},
    };
    make_nodes();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_names(".", cases[i][0], cases[i][1]);
    assert_int_equal(find(".", "HIP_VISIBLE_DEVICES=3").hidden, 3);
}

static void without_kfd_only_variables_tell(void **state)
{
    (void)state;
    assert_names("missing", "HSA_XNACK=1", "");
    assert_names("missing", "HSA_OVERRIDE_GFX_VERSION=11.0.0", "gfx1100");
    assert_names("missing", "MIOPEN_DEVICE_ARCH=gfx942 MIOPEN_DEVICE_CU=304", "gfx942130");
    struct gpus gpus = find("missing", "MIOPEN_DEVICE_CU=228");
    assert_int_equal(gpus_cu_count(&gpus, "gfx942"), 228);
}

static void the_newest_tuning_files_count_a_radeons_cus_in_hex(void **state)
{
    (void)state;
    assert_string_equal(target_format_newest(&(struct target){"gfx1151", 20}).text, "gfx115128");
    assert_string_equal(target_format_newest(&(struct target){"gfx1030", 36}).text, "gfx1030_36");
}

static void llvm_23s_machines_are_known(void **state)
{
    (void)state;
    assert_string_equal(gpu_of_flags(0x50).text, "gfx1310");
    assert_string_equal(gpu_of_flags(0x5c).text, "gfx1172");
    assert_int_equal(gpu_fit(gpu_of_flags(0x54), "gfx1154"), FIT_GENERIC);
    assert_int_equal(gpu_fit(gpu_of_flags(0x54), "gfx1170"), FIT_NONE);
    assert_int_equal(gpu_fit(gpu_of_flags(0x62), "gfx1171"), FIT_GENERIC);
    assert_int_equal(gpu_fit(gpu_of_flags(0x63), "gfx1310"), FIT_GENERIC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(variables_rename_and_recount),
        SANDBOXED(variables_hide_and_reorder),
        SANDBOXED(without_kfd_only_variables_tell),
        cmocka_unit_test(the_newest_tuning_files_count_a_radeons_cus_in_hex),
        cmocka_unit_test(llvm_23s_machines_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
