/* The formats that store_open knows, in the order in which it tries them. It ends with NULL. */
#pragma once

#include "store/format.h"

extern const struct format *const store_formats[];
