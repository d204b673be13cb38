/* The likely mistakes in a code object that is to take a kernel's place. Callable from any thread.
 */
#pragma once

#include "object/object.h"

/*
 * Whether MIOpen on `arch` can load `object` and launch it as it does `beneath`, which has no data
 * if there is none. ENOEXEC says why not, and names no file. What is no code object at all is a
 * mistake only in the place of one. A NULL `arch` is any.
 */
bool replacement_check(struct span object, struct span beneath, const char *arch,
                       struct error *err);
