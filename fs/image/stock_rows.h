/* A stock's keys as the rows of an image: loading them, and keeping them while they are read. */
#pragma once

#include "image/image.h"
#include "image/stock.h"

struct stock_supplier {
    /* The newest stock of the same name, with one more user, or NULL. */
    struct stock *(*renew)(void *context, const struct stock *stale, struct error *err);
    void *context;
    const char *uses; /* the file of base/use.h, or NULL */
};

/* It counts among the stock's users until it is freed, and borrows `supplier`. */
struct image *stock_image(struct stock *stock, const struct stock_supplier *supplier,
                          struct error *err);
