#include "object/xnack.h"

#include "base/cleanup.h"
#include "object/elf_file.h"

#define OS_ABI_HSA 64
#define ABI_VERSION_V4 2

/* In e_flags. Before code object v4 there is one bit, and no "any". */
#define V3_ON 0x100U
#define V4_MASK 0x300U
#define V4_OFF 0x200U
#define V4_ON 0x300U

enum xnack xnack_of_arch(const char *arch)
{
    static const char *const with_modes[] = {"gfx801", "gfx810", "gfx9", "gfx101"};
    for (size_t i = 0; i < COUNT_OF(with_modes); i++)
        if (span_starts(span_of(arch), with_modes[i]))
            return strstr(arch, "_xnack") ? XNACK_ON : XNACK_OFF;
    return XNACK_ANY;
}

enum xnack xnack_of_elf(struct span bytes)
{
    struct elf_file elf;
    if (elf_file_open(bytes, &elf) != OBJECT_ELF || elf.machine != EM_AMDGPU ||
        bytes.data[EI_OSABI] != OS_ABI_HSA)
        return XNACK_ANY;
    if ((uint8_t)bytes.data[EI_ABIVERSION] < ABI_VERSION_V4)
        return elf.flags & V3_ON ? XNACK_ON : XNACK_OFF;
    uint32_t mode = elf.flags & V4_MASK;
    return mode == V4_ON ? XNACK_ON : mode == V4_OFF ? XNACK_OFF : XNACK_ANY;
}

enum xnack xnack_of_id(struct span id)
{
    while (id.data) {
        struct span feature = span_split(&id, ':');
        if (span_is(feature, "xnack+") || span_is(feature, "xnack-"))
            return span_ends(feature, "+") ? XNACK_ON : XNACK_OFF;
    }
    return XNACK_ANY;
}
