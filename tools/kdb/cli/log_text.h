/*
 * A job's log as people save it, turned back into what the job printed, as a stream: decompressed,
 * out of UTF-16 and JSON strings, without colours, and with "\n" for every kind of line end.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* What starts a message of MIOpen's. */
#define LOG_MARK "MIOpen"

/* A piece ends before a line with a LOG_MARK, unless none has come for some MiB. */
typedef bool log_text_visitor(void *context, struct span piece, struct error *err);

/* "-" is standard input. A compressed log that breaks off is read that far, with a warning. */
bool log_text_read(const char *path, log_text_visitor *visit, void *context, struct error *err);

/* What messages call that file. */
const char *log_text_name(const char *path);

/* The size of the white-space character at the start, or 0. A no-break space is one too. */
size_t log_space(struct span text);
struct span log_trim(struct span text);

/* Wrapping puts white space anywhere, so these pass over it, in `text` and in `words`. */
bool log_take(struct span *text, const char *words);
bool log_take_back(struct span *text, const char *words);
