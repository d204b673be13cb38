/* A linked code object as an assembler would see it: sections, labels, descriptors and pointers. */
#pragma once

#include "base/arena.h"
#include "object/descriptor.h"
#include "object/elf_file.h"

struct section {
    struct span name;
    struct elf_part part;
};

struct label {
    const struct section *section;
    uint64_t address;
    struct span name; /* no data for one of ours, which has a `number` */
    size_t number;
    struct elf_symbol symbol;
    bool is_entry; /* a descriptor leads here */
};

/* A kernel descriptor, or else a pointer that the loader fills in. */
struct anchor {
    uint64_t address, target;
    const struct label *symbol; /* a descriptor's own */
    struct descriptor_fields fields;
    struct span directives; /* the lines inside objdump's .amdhsa_kernel block, or none */
    bool as_data;           /* those would be assembled to other bytes */
};

/* Zeroed is empty. All its lists are in order of address. */
struct layout {
    struct elf_file elf;
    struct vector sections, labels, anchors;
    struct vector notes; /* a `struct span` for each document of metadata */
    struct arena arena;
    struct error obstacle; /* why it cannot be written as source, if it has a reason */
};

#define AUTO_LAYOUT AUTO(layout_free)

void layout_free(struct layout *layout);

/* It borrows `elf`, which is whole. */
bool layout_read(struct layout *layout, struct span elf, struct error *err);

/* The section that has this address, or ends there; or NULL. */
const struct section *layout_section_at(const struct layout *layout, uint64_t address);

/* Makes sure of a label of ours there. It is found only after layout_sort_labels. */
bool layout_want_label(struct layout *layout, const struct section *section, uint64_t address,
                       struct error *err);

/* Merges and numbers the labels that were wanted. */
void layout_sort_labels(struct layout *layout);

/* The index of the first label at or after that place. */
size_t layout_first_label(const struct layout *layout, const struct section *section,
                          uint64_t address);

/* The best label to refer to an address by, or NULL. */
const struct label *layout_label_at(const struct layout *layout, const struct section *section,
                                    uint64_t address);

static inline bool section_is_code(const struct section *section)
{
    return section->part.flags & SHF_EXECINSTR;
}

static inline uint64_t section_end(const struct section *section)
{
    return section->part.address + section->part.size;
}
