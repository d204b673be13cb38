/* The limits that the manual states. */
#pragma once

#include <stddef.h>

#define MIB ((size_t)1 << 20)

/* The largest file, after decoding. */
#define OBJECT_MAX (256 * MIB)

/* The longest kernel_name or kernel_args. */
#define KEY_MAX MIB

/* How long a writer waits for another program's lock; MIOpen waits as long. */
#define LOCK_WAIT_SECONDS 30
