/* A code object's instructions as objdump spells them, and what each of them refers to. */
#pragma once

#include "kdb/code/layout.h"
#include "kdb/code/objdump.h"

/* Disassembly takes about 30 times the object's size in memory. */
#define DISASSEMBLY_MAX ((size_t)64 << 20)

/* How an operand is made from `target`, and from `origin`, which s_getpc_b64 has read. */
enum reference {
    REFERS_NOWHERE,
    REFERS_BRANCH,
    REFERS_LOW, /* the halves of target - origin */
    REFERS_HIGH,
    REFERS_DISTANCE, /* target - origin, inside one section */
    REFERS_TENSILE,  /* the same less 4, as the first of two operands */
};

struct instruction {
    uint64_t address, target, origin;
    struct span text;
    uint8_t size;
    enum reference reference;
    bool as_data; /* its text would be assembled to other bytes */
};

/* Zeroed is empty. */
struct disassembly {
    struct objdump objdump;
    struct metadata header; /* the target and version that the ELF header has */
    struct layout layout;
    struct buffer text, descriptors; /* what objdump printed */
    struct instruction *instructions;
    size_t count;
    bool wave64;
    uint64_t unexplained; /* the address of an s_getpc_b64 whose use is not understood, or 0 */
};

#define AUTO_DISASSEMBLY AUTO(disassembly_free)

void disassembly_free(struct disassembly *code);

/* It borrows `object`. Every target gets a label. */
bool disassembly_read(struct disassembly *code, struct span object, const char *arch,
                      enum llvm_use use, struct error *err);

/* Gives the descriptors their directives, where objdump knows how. */
bool disassembly_read_descriptors(struct disassembly *code, struct error *err);

/* The `size` bytes at an address, or as many as its section has. */
struct span disassembly_bytes(const struct disassembly *code, uint64_t address, size_t size);

/* An instruction's text up to its last operand. */
struct span disassembly_lead(struct span text);
