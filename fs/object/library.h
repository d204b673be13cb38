/*
 * What a program or a shared library of the host says about itself, read without loading it.
 * For one thread. Every error names the file.
 */
#pragma once

#include "base/vector.h"

#define BUILD_ID_MAX 64

/* Strings that only some builds of MIOpen hold. */
enum library_signature {
    SIGNATURE_EMBEDDED, /* built with MIOPEN_EMBED_DB */
    SIGNATURE_BANNER,   /* the log line that gives its version */
    SIGNATURE_TUNING,   /* any whole MIOpen */
    SIGNATURE_CACHE,    /* its kernel cache is not compiled out */
    SIGNATURE_KERN_DB,  /* that cache is SQLite */
    SIGNATURE_NETWORK,  /* it tests for a network filesystem: ROCm 5.7 and later */
    SIGNATURE_CHECKER,  /* it does so through a class: the 2026 source */
    SIGNATURE_COUNT
};

/* Major, minor, patch and tweak, as MIOpen spells them. All are empty if it is unknown. */
struct library_version {
    char parts[4][64];
};

struct library {
    char *soname;                        /* or NULL */
    struct vector needed;                /* DT_NEEDED, as strings */
    char *rpath, *runpath;               /* as they stand, with $ORIGIN; or NULL */
    char build_id[2 * BUILD_ID_MAX + 1]; /* in hex; empty if it has none */

    /* Only with LIBRARY_MIOPEN. */
    bool exports_load, exports_save; /* miopen::LoadBinary and miopen::SaveBinary */
    bool signatures[SIGNATURE_COUNT];
    struct library_version version;
    char digest[2 * 8 + 1]; /* of the whole file, in hex, if it has no build ID */
};

enum library_depth {
    LIBRARY_LINKS,  /* reads a few pages */
    LIBRARY_MIOPEN, /* also reads every symbol and constant */
};

/* Fills the zeroed `library`, which the caller frees, after a failure too. ENOEXEC if not ELF. */
bool library_read(const char *path, enum library_depth depth, struct library *library,
                  struct error *err);
void library_free(struct library *library);

/* Whether a preloaded library can stand in for its cache functions. */
static inline bool library_is_hookable(const struct library *library)
{
    return library->exports_load && library->exports_save;
}
