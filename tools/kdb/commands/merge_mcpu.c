/* --bare-mcpu: which keys change, and which row keeps a key that several then have. */
#include "catalog/inputs.h"
#include "export/miopen.h"

struct span merge_bare_args(struct span args)
{
    const char *space = args.size ? memrchr(args.data, ' ', args.size) : NULL;
    struct span word = space ? span_skip(args, (size_t)(space + 1 - args.data)) : args;
    if (!span_starts(word, "-mcpu=gfx"))
        return args;
    const char *colon = memchr(word.data, ':', word.size);
    return colon ? span_head(args, (size_t)(colon - args.data)) : args;
}

/*
 * Best is the row that MIOpen loads already. Worst is one for the other XNACK mode than the arch's,
 * which the runtime would refuse.
 */
static int fitness(const struct row *row)
{
    const struct args *args = row->entry->args;
    struct span features = span_skip(args_text(args), merge_bare_args(args_text(args)).size);
    if (features.size == 0)
        return 2;
    const char *wrong = span_ends(span_of(args->arch->name), "_xnack") ? ":xnack-" : ":xnack+";
    return memmem(features.data, features.size, wrong, strlen(wrong)) == NULL;
}

static int worst_first(const void *left, const void *right, void *catalog)
{
    const struct row *a = *(void *const *)left, *b = *(void *const *)right;
    int order = fitness(a) - fitness(b);
    return order ? order : inputs_outranks(catalog, a, b) - inputs_outranks(catalog, b, a);
}

bool merge_order(const struct live_rows *rows, struct vector *order, struct error *err)
{
    for (size_t i = 0; i < rows->rows.count; i++)
        if (!vector_add(order, rows->rows.items[i], err))
            return false;
    if (order->count)
        qsort_r(order->items, order->count, sizeof *order->items, worst_first, rows->catalog);
    return true;
}
