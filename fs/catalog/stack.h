/* Keeps a list of layers in step with a list of files. All of it runs under the stack's lock. */
#pragma once

#include "base/vector.h"
#include "catalog/layer.h"

struct stack {
    struct vector layers; /* in the files' order; changed under the catalog's lock too */
    bool user;
    bool unsettled; /* something failed, and is to be tried again */
    bool doubtful;  /* files were being replaced during the last sync, so it may have missed one */
};

/*
 * Makes the stack match `files`, and sets `reshaped` if a layer came or went. While the catalog
 * opens, a named file that cannot be used is a failure; otherwise it is a warning.
 */
bool stack_sync(struct catalog *catalog, struct stack *stack, const struct vector *files,
                bool *reshaped, struct error *err);

/* Scans the layers that need it. Unless `thorough`, layer_scan_new may do. */
void stack_scan(struct catalog *catalog, struct stack *stack, bool thorough);

/* The layer of the file at `path`, or NULL. */
struct layer *stack_find(const struct stack *stack, const char *path);

/* Whether stack_sync has work even though no file's stamp changed. */
bool stack_needs_sync(const struct stack *stack);
void stack_free(struct catalog *catalog, struct stack *stack);
