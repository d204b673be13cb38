#include "miopen/kfd.h"

#include "base/text.h"

#include <dirent.h>
#include <stdio.h>

struct kfd_node {
    uint64_t version; /* 90402 for gfx942 */
    uint64_t simd_count, simd_per_cu;
};

static struct kfd_node read_node(const char *topology, const char *name)
{
    struct kfd_node node = {0};
    AUTO_FREE char *path = text_format("%s/%s/properties", topology, name);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return node;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        struct span value = {line, strcspn(line, "\n")};
        struct span key = span_split(&value, ' ');
        if (span_is(key, "gfx_target_version"))
            text_number(value, 10, UINT32_MAX, &node.version);
        else if (span_is(key, "simd_count"))
            text_number(value, 10, UINT32_MAX, &node.simd_count);
        else if (span_is(key, "simd_per_cu"))
            text_number(value, 10, UINT32_MAX, &node.simd_per_cu);
    }
    fclose(file);
    return node;
}

static unsigned count_for(struct kfd_node node, const char *arch)
{
    unsigned version = (unsigned)node.version, major = version / 10000;
    char name[32];
    snprintf(name, sizeof name, "gfx%u%x%x", major, version / 100 % 100, version % 100);
    if (node.simd_per_cu == 0 || !span_is((struct span){arch, strcspn(arch, "_")}, name))
        return 0;
    unsigned cu = (unsigned)(node.simd_count / node.simd_per_cu);
    /* On RDNA, MIOpen counts workgroup processors, which are pairs of CUs. */
    return major >= 10 ? cu / 2 : cu;
}

unsigned kfd_cu_count(const char *topology, const char *arch)
{
    AUTO_FREE struct dirent **nodes = NULL;
    int count = scandir(topology, &nodes, NULL, versionsort);
    unsigned cu = 0;
    for (int i = 0; i < count; i++) {
        if (cu == 0 && nodes[i]->d_name[0] != '.')
            cu = count_for(read_node(topology, nodes[i]->d_name), arch);
        free(nodes[i]);
    }
    return cu;
}
