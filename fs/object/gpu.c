#include "object/gpu.h"

#include "base/cleanup.h"

#include <stdio.h>

/* The part of e_flags that AMD's ABI calls EF_AMDGPU_MACH. */
#define MACHINE_MASK 0xffU

/* The generic targets, whose code runs on a whole family. */
enum family {
    GFX9 = 0x51,
    GFX9_4 = 0x5f,
    GFX10_1 = 0x52,
    GFX10_3 = 0x53,
    GFX11 = 0x54,
    GFX11_7 = 0x62,
    GFX12 = 0x59,
    GFX12_5 = 0x5b,
    GFX13 = 0x63,
};

struct processor {
    const char *name;
    uint8_t machine;
    uint8_t family; /* 0 if no generic target covers it */
};

static const struct processor processors[] = {
    {"gfx600", 0x20, 0},
    {"gfx601", 0x21, 0},
    {"gfx602", 0x3a, 0},
    {"gfx700", 0x22, 0},
    {"gfx701", 0x23, 0},
    {"gfx702", 0x24, 0},
    {"gfx703", 0x25, 0},
    {"gfx704", 0x26, 0},
    {"gfx705", 0x3b, 0},
    {"gfx801", 0x28, 0},
    {"gfx802", 0x29, 0},
    {"gfx803", 0x2a, 0},
    {"gfx805", 0x3c, 0},
    {"gfx810", 0x2b, 0},
    {"gfx900", 0x2c, GFX9},
    {"gfx902", 0x2d, GFX9},
    {"gfx904", 0x2e, GFX9},
    {"gfx906", 0x2f, GFX9},
    {"gfx908", 0x30, 0},
    {"gfx909", 0x31, GFX9},
    {"gfx90a", 0x3f, 0},
    {"gfx90c", 0x32, GFX9},
    {"gfx940", 0x40, GFX9_4},
    {"gfx941", 0x4b, GFX9_4},
    {"gfx942", 0x4c, GFX9_4},
    {"gfx950", 0x4f, GFX9_4},
    {"gfx1010", 0x33, GFX10_1},
    {"gfx1011", 0x34, GFX10_1},
    {"gfx1012", 0x35, GFX10_1},
    {"gfx1013", 0x42, GFX10_1},
    {"gfx1030", 0x36, GFX10_3},
    {"gfx1031", 0x37, GFX10_3},
    {"gfx1032", 0x38, GFX10_3},
    {"gfx1033", 0x39, GFX10_3},
    {"gfx1034", 0x3e, GFX10_3},
    {"gfx1035", 0x3d, GFX10_3},
    {"gfx1036", 0x45, GFX10_3},
    {"gfx1100", 0x41, GFX11},
    {"gfx1101", 0x46, GFX11},
    {"gfx1102", 0x47, GFX11},
    {"gfx1103", 0x44, GFX11},
    {"gfx1150", 0x43, GFX11},
    {"gfx1151", 0x4a, GFX11},
    {"gfx1152", 0x55, GFX11},
    {"gfx1153", 0x58, GFX11},
    {"gfx1154", 0x57, GFX11},
    {"gfx1170", 0x5d, GFX11_7},
    {"gfx1171", 0x5e, GFX11_7},
    {"gfx1172", 0x5c, GFX11_7},
    {"gfx1200", 0x48, GFX12},
    {"gfx1201", 0x4e, GFX12},
    {"gfx1250", 0x49, GFX12_5},
    {"gfx1251", 0x5a, GFX12_5},
    {"gfx1310", 0x50, GFX13},
    {"gfx9-generic", GFX9, GFX9},
    {"gfx9-4-generic", GFX9_4, GFX9_4},
    {"gfx10-1-generic", GFX10_1, GFX10_1},
    {"gfx10-3-generic", GFX10_3, GFX10_3},
    {"gfx11-generic", GFX11, GFX11},
    {"gfx11-7-generic", GFX11_7, GFX11_7},
    {"gfx12-generic", GFX12, GFX12},
    {"gfx12-5-generic", GFX12_5, GFX12_5},
    {"gfx13-generic", GFX13, GFX13},
};

static struct gpu_name name_of(struct span text)
{
    struct gpu_name name = {0};
    if (text.size < sizeof name.text)
        snprintf(name.text, sizeof name.text, "%.*s", SPAN_BRIEF(text));
    return name;
}

static const struct processor *find_processor(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(processors); i++) {
        if (span_is(name, processors[i].name))
            return &processors[i];
    }
    return NULL;
}

struct gpu_name gpu_of_flags(uint32_t elf_flags)
{
    for (size_t i = 0; i < COUNT_OF(processors); i++) {
        if (processors[i].machine == (elf_flags & MACHINE_MASK))
            return name_of(span_of(processors[i].name));
    }
    return (struct gpu_name){0};
}

struct gpu_name gpu_of_id(struct span id)
{
    const char *dash = span_find(id, "-gfx");
    if (!dash)
        return (struct gpu_name){0};
    struct gpu_name name = {0};
    struct span rest = span_skip(id, (size_t)(dash - id.data) + 1);
    memcpy(name.text, rest.data, span_head(rest, sizeof name.text - 1).size);
    return name_of(span_head(rest, strspn(name.text, "abcdefghijklmnopqrstuvwxyz0123456789-")));
}

bool gpu_is_generic(struct span name)
{
    return span_ends(name, "-generic") && find_processor(name);
}

enum gpu_fit gpu_fit(struct gpu_name gpu, const char *arch)
{
    struct span wanted = {arch, strcspn(arch, "_:")};
    if (!gpu.text[0])
        return FIT_UNKNOWN;
    if (span_is(wanted, gpu.text))
        return FIT_EXACT;
    if (!span_ends(span_of(gpu.text), "-generic"))
        return FIT_NONE;
    const struct processor *generic = find_processor(span_of(gpu.text));
    const struct processor *processor = find_processor(wanted);
    if (!generic || !processor)
        return FIT_UNKNOWN;
    return processor->family == generic->family ? FIT_GENERIC : FIT_NONE;
}

bool gpu_features_agree(struct span id, const char *arch)
{
    if (span_find(id, strstr(arch, "_xnack") ? ":xnack-" : ":xnack+"))
        return false;
    if (strstr(arch, "_nosramecc"))
        return !span_find(id, ":sramecc+");
    return !strstr(arch, "_sramecc") || !span_find(id, ":sramecc-");
}
