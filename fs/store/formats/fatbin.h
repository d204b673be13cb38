/* Device code in ELF files and offload bundles. */
#pragma once

#include "base/span.h"

/* Whether the open file, which starts with `head`, has some, or is too damaged to tell. */
bool fatbin_is_in(int fd, struct span head);
