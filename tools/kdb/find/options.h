/* Tells the compiler options that several kernels share from those that set them apart. */
#pragma once

#include "base/digest_set.h"

/* Keeps in `shared` only the options that `args` has too. The `first` args fill it. */
bool options_intersect(struct digest_set *shared, struct span args, bool first, struct error *err);

/* Takes the next option that is not shared off `args`. False at the end. */
bool options_next_distinct(struct digest_set *shared, struct span *args, struct span *option);
