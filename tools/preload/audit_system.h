/* The little of a libc that libkdbfs-audit.so needs, for x86-64. A failure is a negative errno. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static inline long system_call(long number, long a, long b, long c, long d, long e)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SYSTEM(name, a, b, c) system_call(SYS_##name, (long)(a), (long)(b), (long)(c), 0, 0)

/* Of a file, or zeroes if `fd` is -1. NULL on failure. */
static inline void *map_memory(size_t size, int protection, long fd)
{
    long flags = MAP_PRIVATE | MAP_NORESERVE | (fd == -1 ? MAP_ANONYMOUS : 0);
    long address = system_call(SYS_mmap, 0, (long)size, protection, flags, fd);
    return address < 0 ? NULL : (void *)address;
}

static inline size_t length_of(const char *text)
{
    size_t size = 0;
    while (text[size])
        size++;
    return size;
}
