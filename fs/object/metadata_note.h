/* The MessagePack document in a code object of version 3 or later. Private to metadata.c. */
#pragma once

#include "object/metadata.h"

#define DESCRIPTOR_SUFFIX ".kd"

/* Adds the document's entry points, and takes its target if it names one. */
bool metadata_note_read(struct span document, struct metadata *metadata, struct error *err);

/* `resources` has RESOURCES figures, or is NULL if none is known. */
bool metadata_add(struct metadata *metadata, struct span symbol, const int64_t *resources,
                  struct error *err);
