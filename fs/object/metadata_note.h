/* The document in a code object's metadata note. Private to metadata.c. */
#pragma once

#include "object/metadata.h"

/* From version 3, MessagePack: adds its entry points, and takes its target if it names one. */
bool metadata_note_read(struct span document, struct metadata *metadata, struct error *err);

/* In version 2, YAML: adds its entry points, with the figures that no descriptor has. */
bool metadata_yaml_read(struct span document, struct metadata *metadata, struct error *err);

/* With every figure unknown. */
struct entry_point *metadata_add(struct metadata *metadata, struct span symbol, struct error *err);
