/* What a mistyped path probably meant. Callable from any thread. */
#pragma once

#include "source/spec.h"

/* Adds "did you mean" if a near name in one part of the absolute `path` exists. Returns false. */
bool suggest_path(const char *path, struct error *err);

/*
 * As source_spec_parse, but a text that names one file, and is no list of files, is that file. So a
 * path with a colon or a stray byte can be passed back as JSON printed it.
 */
bool suggest_source(struct source_spec *spec, const char *text, struct error *err);
