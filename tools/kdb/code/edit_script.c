#include "kdb/code/edit_script.h"

#include "base/cleanup.h"

/* A search gives up after this many differences, and splits the texts where it has got furthest. */
#define COST_MAX 1024

struct point {
    ptrdiff_t x, y;
};

struct search {
    struct digested old, new;
    /* How far the search from each end has come on each diagonal. */
    ptrdiff_t reach[2][2 * COST_MAX + 3];
};

/* From `start`, or for the backward search from `end`. */
static bool matches(const struct search *search, struct point start, struct point end,
                    bool backward, ptrdiff_t x, ptrdiff_t y)
{
    return backward ? search->old.lines[end.x - 1 - x] == search->new.lines[end.y - 1 - y]
                    : search->old.lines[start.x + x] == search->new.lines[start.y + y];
}

/* A point on a short path between two corners, which differ in their first and last lines. */
static struct point find_middle(struct search *search, struct point start, struct point end)
{
    ptrdiff_t width = end.x - start.x, height = end.y - start.y;
    struct point best = {0, 0};
    for (ptrdiff_t step = 0; step < 2 * COST_MAX; step++) {
        bool backward = step % 2;
        ptrdiff_t cost = step / 2, other_cost = backward ? cost : cost - 1;
        ptrdiff_t *own = search->reach[backward] + COST_MAX + 1;
        const ptrdiff_t *other = search->reach[!backward] + COST_MAX + 1;
        for (ptrdiff_t k = -cost; k <= cost; k += 2) {
            /* -1 marks a diagonal that has left the rectangle. */
            ptrdiff_t down = k < cost && own[k + 1] - k <= height ? own[k + 1] : -1;
            ptrdiff_t right =
                k > -cost && own[k - 1] >= 0 && own[k - 1] < width ? own[k - 1] + 1 : -1;
            ptrdiff_t x = cost == 0 ? 0 : down > right ? down : right;
            while (x >= 0 && x < width && x - k < height &&
                   matches(search, start, end, backward, x, x - k))
                x++;
            own[k] = x;
            ptrdiff_t facing = width - height - k;
            if (x >= 0 && labs(facing) <= other_cost && (facing + other_cost) % 2 == 0 &&
                other[facing] >= 0 && x + other[facing] >= width)
                return backward ? (struct point){end.x - x, end.y - x + k}
                                : (struct point){start.x + x, start.y + x - k};
            if (!backward && x >= 0 && 2 * x - k > best.x + best.y)
                best = (struct point){x, x - k};
        }
    }
    return (struct point){start.x + best.x, start.y + best.y};
}

static void compare(struct search *search, struct point start, struct point end)
{
    while (true) {
        while (start.x < end.x && start.y < end.y && matches(search, start, end, false, 0, 0))
            start = (struct point){start.x + 1, start.y + 1};
        while (start.x < end.x && start.y < end.y && matches(search, start, end, true, 0, 0))
            end = (struct point){end.x - 1, end.y - 1};
        if (start.x == end.x || start.y == end.y)
            break;
        struct point middle = find_middle(search, start, end);
        compare(search, start, middle);
        start = middle;
    }
    for (; start.x < end.x; start.x++)
        search->old.changed[start.x] = true;
    for (; start.y < end.y; start.y++)
        search->new.changed[start.y] = true;
}

bool edit_script_find(struct digested old, struct digested new)
{
    AUTO_FREE struct search *search = calloc(1, sizeof *search);
    if (!search)
        return false;
    search->old = old;
    search->new = new;
    memset(old.changed, 0, old.count);
    memset(new.changed, 0, new.count);
    compare(search, (struct point){0, 0},
            (struct point){(ptrdiff_t)old.count, (ptrdiff_t) new.count});
    return true;
}
