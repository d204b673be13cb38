/* Arch names and CU counts, as MIOpen spells them in file names. */
#pragma once

#include "store/store.h"

#define ARCH_SIZE 32
#define CU_MAX 4095

struct target {
    char arch[ARCH_SIZE]; /* MIOpen's DbId: "gfx942", "gfx90a_xnack" */
    unsigned cu;          /* 0 if unknown */
};

struct target_name {
    char text[ARCH_SIZE + 16];
};

/* Whether `name` is exactly an arch. */
bool target_is_arch(struct span name);

/* Whether HIP counts its CUs in pairs, as workgroup processors. */
bool target_has_wgp(const char *arch);

/* "gfx942130", "gfx900_64", or the bare arch if the count is unknown. */
struct target_name target_format(const struct target *target);

/*
 * The newest MIOpen names some Radeons' tuning files by their CUs, always in hex: "gfx110060" where
 * the kernel stores are "gfx1100_48". For any other GPU this is target_format.
 */
struct target_name target_format_newest(const struct target *target);

/* Reads a whole name with no extension: an arch, then a count in any of its spellings or none. */
bool target_parse(struct span name, struct target *target);

/* Finds a target anywhere in the last part of `path`, in any letter case. */
bool target_from_file_name(const char *path, struct target *target);

/* The arch of the last -mcpu= among compiler options. Leaves `target` alone if there is none. */
bool target_from_args(struct span args, struct target *target);

/*
 * The target of a store that has one arch: from `path`, by which the user knows it, else from the
 * name that it resolves to, its rows' -mcpu=, or its code objects' ELF flags.
 */
bool target_of_store(struct store *store, const char *path, struct target *target,
                     struct error *err);
