/* A code object's metadata, as the assembler takes it. */
#pragma once

#include "base/buffer.h"

/* Appends a MessagePack document as YAML. False if it has what is not spelled here. */
bool yaml_print(struct span document, struct buffer *out);
