/*
 * What the catalog knows of keys, apart from any row: archs, sets of args, and names. A path holds
 * only a digest of its args, so this is what lets a written file find its key.
 *
 * Archs, and all that is learnt while the catalog opens, last until it closes. Later args and names
 * have reference counts. One without a reference is valid until the catalog's lock is released or
 * keys_learn_args is called, and in any case while the caller has an edit open.
 *
 * Everything here needs the catalog's lock.
 */
#pragma once

#include "base/serial_list.h"
#include "miopen/target.h"
#include "object/object.h"

struct catalog;

struct arch {
    char name[ARCH_SIZE];    /* fixed */
    struct entry *entry;     /* fixed */
    struct serial_list args; /* every `struct args` */
    struct {
        int64_t since, until; /* when writers found its database locked; under the write lock */
    } locked;
    uint64_t generation;  /* grows when its kernels change, so that an image is out of date */
    unsigned reported_cu; /* by a program that runs on the GPU, or 0 */
    unsigned store_cu;    /* from a system store's name, or 0 */
};

/* One set of compiler options, known by its digest, then perhaps by its md5, then in full. */
struct args {
    uint64_t serial;            /* fixed */
    struct arch *arch;          /* fixed */
    char *text;                 /* NULL while unknown, then fixed */
    struct serial_list entries; /* at the paths that have its digest */
    struct md5 md5;             /* of "<arch>:<text>"; only its digest counts unless `has_md5` */
    uint32_t size;
    uint8_t digits; /* fixed; all of the md5 if other args had this digest first */
    bool has_md5;
    bool kept;    /* see args_keep */
    bool counted; /* fixed; it has a reference count */
};

static inline struct span args_text(const struct args *args)
{
    return args ? (struct span){args->text, args->size} : (struct span){NULL, 0};
}

/* A kernel_name that a path does not spell out. Fixed. */
struct kernel_name {
    struct span text;
    const char *stem;
    bool counted;
};

/* What a file carries with it from path to path. It owns nothing. */
struct key_hint {
    const struct kernel_name *name; /* or NULL */
    struct args *args;              /* or NULL */
    enum flaw flaw;
    struct gpu_name gpu; /* what it was built for, with FLAW_OTHER_ARCH */
};

/* NULL is allowed. */
struct args *args_ref(struct args *args);
void args_unref(struct catalog *catalog, struct args *args);

/* Kept args have a directory in the cache view, and a reference, even without a file. */
void args_keep(struct catalog *catalog, struct args *args, bool kept);

/* `md5` is md5_of_args of the text, which the caller works out before it takes the lock. */
struct args *keys_learn_args(struct catalog *catalog, struct arch *arch, struct span text,
                             struct md5 md5, struct error *err);
struct args *keys_learn_md5(struct catalog *catalog, struct arch *arch, struct md5 md5,
                            struct error *err);

struct args *keys_find_md5(struct catalog *catalog, struct arch *arch, struct md5 md5);

/* NULL, and ENOENT, for a digest spelled in full that no args have. */
struct args *keys_learn_digest(struct catalog *catalog, struct arch *arch, struct span digest,
                               struct error *err);

const struct kernel_name *keys_learn_name(struct catalog *catalog, struct span name,
                                          struct error *err);
const struct kernel_name *keys_find_name(struct catalog *catalog, struct span stem);
