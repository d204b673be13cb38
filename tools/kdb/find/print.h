/* Prints what was found, with the options that tell the builds of one source file apart. */
#pragma once

#include "kdb/cli/log_keys.h"

/*
 * Both sort `found`, a list of `struct tree_file`. They also report the keys that were not found,
 * each with the nearest of `stored`, which is as from nearest_key_prepare.
 */
bool found_print_text(struct vector *found, const struct logged_keys *log,
                      const struct vector *stored, struct error *err);
bool found_print_json(struct vector *found, const struct logged_keys *log,
                      const struct vector *stored, struct error *err);
