/* Which MIOpen a Python interpreter would load, worked out without running it. */
#pragma once

#include "miopen/gpus.h"

/* auditwheel puts a hash after the dash. */
#define LIBRARY_PATTERN "/libMIOpen{,-*}.so{,.[0-9]}"

/* It owns its strings, each of which may be NULL. */
struct wheels {
    char *library; /* in PyTorch's wheel, or in AMD's */
    char *torch;   /* the package's directory */
    char *prefix;  /* of the interpreter's installation, such as a conda environment */
};

/* Of the interpreter at the absolute `path`, whose links are kept. NULL stands for any. */
struct wheels wheels_find(const char *path, const struct gpus *gpus);
void wheels_free(struct wheels *wheels);
