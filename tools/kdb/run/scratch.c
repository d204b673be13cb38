#include "kdb/run/scratch.h"

#include "base/cleanup.h"
#include "base/filesystem.h"
#include "base/path.h"
#include "miopen/places.h"

#include <ftw.h>
#include <stdio.h>

#define DESCRIPTORS_MAX 8

char *scratch_make(struct error *err)
{
    const char *const parents[] = {places_variable("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        AUTO_FREE char *parent = parents[i] ? realpath(parents[i], NULL) : NULL;
        if (!parent || strpbrk(parent, " :$") || filesystem_network_kind(parent))
            continue;
        AUTO_FREE char *path = path_join(parent, "kdb-run.XXXXXX");
        if (path && mkdtemp(path))
            return STEAL(path);
    }
    return fail_null(err, EACCES,
                     "cannot make a directory in /tmp, /var/tmp or /dev/shm" REMEDY
                     "set TMPDIR to a local one with no space, ':' or '$' in its path");
}

static int remove_item(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void scratch_remove(const char *scratch)
{
    nftw(scratch, remove_item, DESCRIPTORS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
