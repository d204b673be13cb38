/*
 * A node's stand-in, on local disk, for a directory of packs on a shared filesystem. It has a copy
 * of each small pack, and a stub with the keys of each large one, under the same names. So ranks
 * share one look at the directory, and only fetching a large pack's kernel needs it to answer
 * (source/remote.h). A mirror can be deleted at any time.
 *
 * These functions may hang, so they belong in a thread or a process that can be given up.
 */
#pragma once

#include "base/vector.h"

#include <stdint.h>

/* Absolute paths. Either may be missing. */
struct mirror {
    const char *remote, *local;
};

enum mirror_effort {
    MIRROR_POLL,  /* one lstat while the directory's times are the same; a few dozen new packs */
    MIRROR_LIST,  /* the same, but reads the names in any case */
    MIRROR_WHOLE, /* misses no kernel */
    MIRROR_CHECK, /* the same, and sees a pack that was mended or copied in under its old name */
    MIRROR_COPY,  /* as MIRROR_WHOLE, and copies the large packs too */
};

/*
 * A node's processes take turns. It does nothing if one of them did this less than `rest` ago. A
 * pack's stand-in goes only once those of its successors are there. `progress`, which may be NULL,
 * grows with each pack, and each part of a copy.
 */
bool mirror_update(struct mirror mirror, enum mirror_effort effort, int64_t rest,
                   _Atomic size_t *progress, struct error *err);

/* Adds one pack, such as the node's own, whatever else is new. */
bool mirror_add(struct mirror mirror, const char *name, struct error *err);

/* These look only at the mirror itself. The caller frees the names, and the path, which may be
 * NULL. */
char *mirror_copy_of(const char *local, const char *name);
void mirror_list(const char *local, struct vector *names);
bool mirror_has_stubs(const char *local);

/* Polls for as long as the process lives, in a thread that nothing waits for. */
bool mirror_follow(struct mirror mirror, struct error *err);
