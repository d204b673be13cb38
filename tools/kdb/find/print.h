/* Prints what was found, with the options that tell the builds of one source file apart. */
#pragma once

#include "kdb/find/log.h"

/* Both sort `found`, a list of `struct tree_file`, and also report the keys that were not found. */
bool found_print_text(struct vector *found, const struct logged_keys *log, struct error *err);
bool found_print_json(struct vector *found, const struct logged_keys *log, struct error *err);
