/*
 * Kernels as plain files below a directory. Each appears whole or not at all, in the place of any
 * file or link of its name. No link below the directory is followed, and no path leads out of it.
 */
#pragma once

#include "base/tmpfile.h"
#include "export/export.h"

/*
 * Makes the directories of `path` below `top`, and writes `bytes` to a new file in the last. The
 * caller commits it as path_base(`path`). Errors give the reason, but name no file.
 */
bool export_plain_file(struct tmpfile *file, int top, const char *path, struct file_rights rights,
                       struct span bytes, struct error *err);

/*
 * Writes each kernel at its path, with the attributes and the time that a mount shows. One whose
 * name the filesystem refuses is left out. `directory` is made if it is absent.
 */
bool export_tree(struct exporter *exporter, const struct vector *kernels, const char *directory,
                 struct error *err);
