#include "miopen/gpus.h"

#include "base/text.h"
#include "miopen/places.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

#define DEVICES_MAX 128

struct device {
    uint64_t version; /* 90402 for gfx942; 0 for a CPU */
    uint64_t simd_count, simd_per_cu, unique_id, render_minor;
    unsigned node; /* as the runtime numbers them, CPUs included */
};

struct devices {
    struct device list[DEVICES_MAX];
    size_t count;
};

/* False if the job cannot use it: a cgroup hides its properties, or a container its device. */
static bool read_node(const char *topology, const char *name, struct device *device)
{
    const struct {
        const char *key;
        uint64_t *value;
    } fields[] = {{"gfx_target_version", &device->version},
                  {"simd_count", &device->simd_count},
                  {"simd_per_cu", &device->simd_per_cu},
                  {"unique_id", &device->unique_id},
                  {"drm_render_minor", &device->render_minor}};
    AUTO_FREE char *path = text_format("%s/%s/properties", topology, name);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        struct span value = {line, strcspn(line, "\n")};
        struct span key = span_split(&value, ' ');
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            if (span_is(key, fields[i].key))
                text_number(value, 10, UINT64_MAX, fields[i].value);
    }
    bool readable = !ferror(file);
    fclose(file);
    snprintf(line, sizeof line, "/dev/dri/renderD%" PRIu64, device->render_minor);
    return readable &&
           (!device->render_minor || access("/dev/dri", F_OK) != 0 || access(line, F_OK) == 0);
}

static void read_devices(const char *topology, struct devices *devices)
{
    AUTO_FREE struct dirent **nodes = NULL;
    int count = scandir(topology, &nodes, NULL, versionsort);
    unsigned skipped = 0;
    for (int i = 0; i < count; i++) {
        struct device device = {0};
        uint64_t number;
        bool is_node = text_number(span_of(nodes[i]->d_name), 10, UINT16_MAX, &number);
        if (is_node && !read_node(topology, nodes[i]->d_name, &device)) {
            skipped++;
        } else if (device.version && devices->count < DEVICES_MAX) {
            device.node = (unsigned)number - skipped;
            devices->list[devices->count++] = device;
        }
        free(nodes[i]);
    }
}

/* An index, or the start of one device's UUID. Gives the count if it is neither. */
static size_t find_device(const struct devices *devices, struct span word)
{
    while (span_starts(word, " "))
        word = span_skip(word, 1);
    while (span_ends(word, " "))
        word.size--;
    uint64_t index;
    if (text_number(word, 10, devices->count, &index))
        return (size_t)index;
    size_t found = 0, matches = 0;
    for (size_t i = 0; i < devices->count && word.size > strlen("GPU-"); i++) {
        char uuid[24];
        snprintf(uuid, sizeof uuid, "GPU-%016" PRIx64, devices->list[i].unique_id);
        if (devices->list[i].unique_id && strncasecmp(uuid, word.data, word.size) == 0) {
            found = i;
            matches++;
        }
    }
    return matches == 1 ? found : devices->count;
}

/* A list ends at its first wrong word, so an empty one hides every device. */
static void keep_visible(struct devices *devices, const char *list)
{
    if (!list)
        return;
    const struct devices all = *devices;
    bool taken[DEVICES_MAX] = {false};
    devices->count = 0;
    for (struct span rest = span_of(list); rest.data;) {
        size_t index = find_device(&all, span_split(&rest, ','));
        if (index == all.count)
            return;
        if (!taken[index])
            devices->list[devices->count++] = all.list[index];
        taken[index] = true;
    }
}

static void name_processor(char name[static ARCH_SIZE], uint64_t version)
{
    snprintf(name, ARCH_SIZE, "gfx%u%x%x", (unsigned)(version / 10000),
             (unsigned)(version / 100 % 100), (unsigned)(version % 100));
}

/* The version that the runtime reports for it. */
static uint64_t overridden_version(const struct device *device)
{
    char name[48];
    snprintf(name, sizeof name, "HSA_OVERRIDE_GFX_VERSION_%u", device->node);
    const char *text = places_variable(name);
    text = text ? text : places_variable("HSA_OVERRIDE_GFX_VERSION");
    struct span rest = span_of(text ? text : "");
    uint64_t version = 0, part;
    for (int i = 0; i < 3; i++) {
        if (!text_number(span_split(&rest, '.'), 10, 99, &part))
            return device->version;
        version = version * 100 + part;
    }
    return rest.data ? device->version : version;
}

/* What HIP reports: pairs of CUs, on a GPU that has workgroup processors and uses them. */
static unsigned count_of(const struct device *device, const char *processor)
{
    const char *mode = getenv("GPU_ENABLE_WGP_MODE");
    bool pairs = target_has_wgp(processor) &&
                 (!mode || strcmp(mode, "true") == 0 || strtol(mode, NULL, 10) != 0);
    uint64_t cu = device->simd_per_cu ? device->simd_count / device->simd_per_cu >> pairs : 0;
    return cu <= CU_MAX ? (unsigned)cu : 0;
}

static void add_gpu(struct gpus *gpus, const struct device *device)
{
    struct gpu gpu = {0};
    char processor[ARCH_SIZE] = "";
    uint64_t version = overridden_version(device);
    if (version)
        name_processor(processor, version);
    if (device->version)
        name_processor(gpu.hardware, device->version);
    /* MIOPEN_DEVICE_ARCH replaces all that HIP says; the other variable only the processor. */
    const char *given = places_variable("MIOPEN_DEVICE_ARCH");
    const char *enforced = places_variable("MIOPEN_DEBUG_ENFORCE_DEVICE");
    const char *name = enforced ? enforced : given ? given : processor;
    const char *mode = getenv("HSA_XNACK");
    bool has_xnack = span_starts(span_of(version ? processor : name), "gfx9");
    gpu.xnack =
        given ? strstr(given, ":xnack+") != NULL : has_xnack && mode && strcmp(mode, "1") == 0;
    snprintf(gpu.target.arch, sizeof gpu.target.arch, "%.*s%s", (int)strcspn(name, ":"), name,
             gpu.xnack ? "_xnack" : "");
    gpu.target.cu = gpus->fixed ? gpus->fixed : count_of(device, processor);
    for (const struct gpu *old = gpus->list; old < gpus->list + gpus->count; old++)
        if (strcmp(old->target.arch, gpu.target.arch) == 0 && old->target.cu == gpu.target.cu)
            return;
    if (target_is_arch(span_of(gpu.target.arch)) && gpus->count < GPUS_MAX)
        gpus->list[gpus->count++] = gpu;
}

struct gpus gpus_find(const char *topology)
{
    const char *text = places_variable("MIOPEN_DEVICE_CU");
    unsigned long fixed = text ? strtoul(text, NULL, 0) : 0;
    struct gpus gpus = {.fixed = fixed <= CU_MAX ? (unsigned)fixed : 0};
    struct devices devices = {0};
    read_devices(topology, &devices);
    size_t present = devices.count;
    keep_visible(&devices, getenv("ROCR_VISIBLE_DEVICES"));
    /* HIP numbers what that leaves. GPU_DEVICE_ORDINAL is read for OpenCL alone. */
    const char *list = getenv("HIP_VISIBLE_DEVICES");
    keep_visible(&devices, list ? list : getenv("CUDA_VISIBLE_DEVICES"));
    gpus.hidden = present - devices.count;
    if (present == 0)
        add_gpu(&gpus, &(struct device){.node = 1});
    for (size_t i = 0; i < devices.count; i++)
        add_gpu(&gpus, &devices.list[i]);
    return gpus;
}

static struct span processor_of(const char *arch)
{
    return (struct span){arch, strcspn(arch, "_")};
}

unsigned gpus_cu_count(const struct gpus *gpus, const char *arch)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (span_equal(processor_of(gpus->list[i].target.arch), processor_of(arch)))
            return gpus->list[i].target.cu;
    return gpus->fixed;
}
