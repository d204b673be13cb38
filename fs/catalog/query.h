/*
 * Reads a catalog without a tree: list its kernels, then ask about each. Any thread may call these,
 * and holds no lock. Strings that they return last as long as the kernel's list.
 */
#pragma once

#include "base/vector.h"
#include "catalog/catalog.h"
#include "store/store.h"

#include <sys/stat.h>

/* One row at one path. It keeps its key and its bytes, or else reads as ESTALE. */
struct kernel;

enum query_scope {
    QUERY_FILES,    /* every file that a mount shows, drafts and plain files too */
    QUERY_LOADABLE, /* for each key, the kernel that MIOpen or its own library would load */
    QUERY_MIOPEN,   /* only MIOpen's of those */
};

/* Zeroed is empty. Free it before the catalog is closed, after a failure too. */
struct kernels {
    struct catalog *catalog;
    struct vector list; /* `struct kernel`, each with a reference */
};

#define AUTO_KERNELS AUTO(kernels_free)

void kernels_free(struct kernels *kernels);

/* Adds the kernels of `arch`, or of all if it is NULL, in no order. */
bool query_kernels(struct catalog *catalog, enum query_scope scope, const char *arch,
                   struct kernels *kernels, struct error *err);

/* Orders them by store and row id, which is the fastest order to read them in. */
void kernels_sort_by_store(struct kernels *kernels);

/* Adds the file at `path`, and returns it. Refuses with ENOENT if there is none. */
struct kernel *query_path(struct catalog *catalog, const char *path, struct kernels *kernels,
                          struct error *err);

/* Adds the rows that `kernel` hides, highest precedence first. */
bool query_beneath(struct catalog *catalog, const struct kernel *kernel, struct kernels *kernels,
                   struct error *err);

/*
 * Adds and returns the kernel that a replacement at the same path stands in for: the first that is
 * live and not the user's, else the user's live one. Refuses with ENOENT if there is none.
 */
struct kernel *query_original(struct catalog *catalog, const struct kernel *kernel,
                              struct kernels *kernels, struct error *err);

/* Adds the archs' names, in order. They last as long as the catalog. Some may have no kernel. */
bool query_archs(struct catalog *catalog, struct vector *names, struct error *err);

/* The CU count in the name of one of the arch's system stores, or 0. */
unsigned query_store_cu(struct catalog *catalog, const char *arch);

struct store_totals {
    size_t faulty; /* stores that were skipped, or could be listed only in part */
    size_t drafts, plain, rocfft, libraries; /* rows that MIOpen never loads */
};

/* The fault of each store is in the log already. `faulty` gets the path of the first. */
struct store_totals query_totals(struct catalog *catalog, struct buffer *faulty);

/* Whether the file is one of the catalog's stores, usable or not, under any name. */
bool query_has_store(struct catalog *catalog, const struct stat *file);

struct kernel_origin {
    const char *path; /* the store's, as the user knows it */
    const struct store *store;
    int64_t id;
    bool user;       /* the store is the arch's user database, which takes its writes */
    bool changeable; /* programs replace the store's rows in place */
};

struct kernel_origin kernel_origin(const struct kernel *kernel);
const char *kernel_arch(const struct kernel *kernel);
enum row_state kernel_state(const struct kernel *kernel);
int64_t kernel_mtime(struct catalog *catalog, const struct kernel *kernel);

/* Whether it is a draft because its bytes are empty or cut off. */
bool kernel_is_cut(const struct kernel *kernel);

/* Whether `a` would hide `b` if they had the same key. */
bool kernel_outranks(struct catalog *catalog, const struct kernel *a, const struct kernel *b);

/* Appends "gfx942/Solver/source.digest.co". */
void kernel_path(const struct kernel *kernel, struct buffer *path);

/*
 * Its arch, kernel_name and kernel_args. The last two have no data if they are unknown, as for most
 * plain files. The name may be built in `scratch`, which is emptied first.
 */
bool kernel_key(struct catalog *catalog, const struct kernel *kernel, struct store_key *key,
                struct buffer *scratch, struct error *err);

/* Appends "gfx942/<md5 of args>/source.o", a live kernel's path in MIOpen's file cache. */
bool kernel_cache_path(struct catalog *catalog, const struct kernel *kernel, struct buffer *path,
                       struct error *err);

/* A number that holds, from run to run, while a live kernel's key and bytes do. Decodes nothing. */
bool kernel_fingerprint(struct catalog *catalog, struct kernel *kernel, uint64_t *fingerprint,
                        struct error *err);

/* Its size and md5: as its store records them, or else from its bytes. */
bool kernel_measure(struct catalog *catalog, struct kernel *kernel, struct object_info *info,
                    struct error *err);

/* Its bytes as they are stored, unchecked. The caller frees the blob. */
bool kernel_fetch(struct catalog *catalog, struct kernel *kernel, struct blob *blob,
                  struct error *err);

/* Zeroed is empty. */
struct loaded_kernel {
    struct blob blob;     /* as it is stored */
    struct buffer object; /* decoded and checked */
};

void loaded_kernel_free(struct loaded_kernel *loaded);

/* Reads past the cache. The error names the kernel and its store, and leaves `loaded` empty. */
bool kernel_load(struct catalog *catalog, struct kernel *kernel, struct loaded_kernel *loaded,
                 struct error *err);

/* Whether its decoded `object` fits its arch's XNACK mode. The log names a store's first misfit. */
bool kernel_fits(struct catalog *catalog, struct kernel *kernel, struct span object);

/* kernel_load for MIOpen: passes over misfits for the live rows beneath. ENOEXEC if none is left.
 */
bool kernel_load_fitting(struct catalog *catalog, struct kernel *kernel,
                         struct loaded_kernel *loaded, struct error *err);

/* The `user.kdb.*` attributes. */
enum attribute {
    ATTRIBUTE_NAME,
    ATTRIBUTE_ARGS,
    ATTRIBUTE_MD5,
    ATTRIBUTE_STORE,
    ATTRIBUTE_CODEC,
    ATTRIBUTE_STATE,
    ATTRIBUTES
};

const char *attribute_name(enum attribute attribute);

/* The rest is for programs that read a store themselves. */

/* Whether a row with these kernel_args is a draft or a plain file. */
bool key_is_private(struct span args);

/*
 * Appends the path of a stored key. `store` may be NULL for MIOpen's keys, and `arch` empty if it
 * is unknown. Of two keys whose digests collide, the tree shows one with the `full_digest`.
 */
void key_path(const struct store *store, const struct store_key *key, const char *arch,
              bool full_digest, struct buffer *path);

/* A kernel's path up to its digest, which all builds of one source share. Others stay whole. */
struct span key_path_head(const char *path);
