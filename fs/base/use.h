/*
 * How a job's processes and its driver note that a kernel was used: they append the key's digest,
 * as 8 bytes, to a file. The auditor has no libc, so the digest is FNV-1a. share/usage.h keeps
 * these digests, so they must never change.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define USE_FILE "used" /* in a run's directory of records; see preload/audit.h */
#define USE_FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
#define USE_MODE 0600

static inline uint64_t use_mix(uint64_t digest, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
    return digest;
}

/* The name may have its ".o" or not. */
static inline uint64_t use_digest(const char *name, size_t name_size, const char *args,
                                  size_t args_size)
{
    if (name_size >= 2 && name[name_size - 2] == '.' && name[name_size - 1] == 'o')
        name_size -= 2;
    uint64_t digest = use_mix(UINT64_C(0xcbf29ce484222325), name, name_size);
    return use_mix(use_mix(digest, "", 1), args, args_size);
}
