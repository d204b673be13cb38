/* Finds the libMIOpen.so that a command will load, without running it. The caller frees results. */
#pragma once

#include "base/vector.h"
#include "miopen/gpus.h"

/* From least to most certain. */
enum origin {
    ORIGIN_NONE,
    ORIGIN_INSTALLED,   /* the command says nothing; it is one that the machine has */
    ORIGIN_ENVIRONMENT, /* the command says nothing; the active Python environment has it */
    ORIGIN_COMMAND,     /* the command links it, or its interpreter imports it */
    ORIGIN_GIVEN,
};

/* `words` are the command line, which ends with NULL, or are NULL. NULL if none was found. */
char *locate_library(char *const *words, const struct gpus *gpus, enum origin *origin);

/* The libMIOpen_private that `library` only wraps, or NULL. */
char *locate_private(const char *library);

/*
 * The db directory that `library` reads, which may be missing. Before ROCm 5.0 that was compiled
 * in, so for one that `may_be_old` the usual places are tried.
 */
char *locate_system(const char *library, bool may_be_old);

/* The db directory of an installation that lacks its library, or NULL. */
char *locate_system_alone(void);

/* Adds the db directories of the machine's ROCm installations, some perhaps twice. */
bool locate_systems(struct vector *directories, struct error *err);
