#include "base/arena.h"

#include "base/bounds.h"

#include <stdlib.h>
#include <sys/mman.h>

#define FIRST_BLOCK 16384
#define HUGE_PAGE (2 * MIB)

struct arena_block {
    struct arena_block *previous;
};

/* Blocks double up to a huge page: faulting in small pages costs more than filling them. */
static bool add_block(struct arena *arena, size_t needed, struct error *err)
{
    size_t size = arena->size ? 2 * arena->size : FIRST_BLOCK;
    size = size < HUGE_PAGE ? size : HUGE_PAGE;
    size = size > needed ? size : needed;
    struct arena_block *block = size == HUGE_PAGE ? aligned_alloc(size, size) : malloc(size);
    if (!allocated(block, err))
        return false;
    if (size == HUGE_PAGE)
        madvise(block, size, MADV_HUGEPAGE);
    block->previous = arena->last;
    *arena = (struct arena){block, sizeof *block, size};
    return true;
}

void *arena_take(struct arena *arena, size_t size, struct error *err)
{
    size = (size + 7) & ~(size_t)7;
    if ((!arena->last || size > arena->size - arena->used) &&
        !add_block(arena, sizeof *arena->last + size, err))
        return NULL;
    arena->used += size;
    return (char *)arena->last + arena->used - size;
}

void arena_adopt(struct arena *arena, struct arena *from)
{
    if (!from->last)
        return;
    struct arena_block *first = from->last;
    while (first->previous)
        first = first->previous;
    first->previous = arena->last;
    *arena = *from;
    *from = (struct arena){0};
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->last, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    *arena = (struct arena){0};
}
