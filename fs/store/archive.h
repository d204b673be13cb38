/* Archives, which people take for the store that is inside them. No state. */
#pragma once

#include "base/buffer.h"

#define ARCHIVE_HEAD_SIZE 512

/* "tar", "zip", "deb" or "rpm", or NULL. A wheel is a zip, and `head` may be of unpacked bytes. */
const char *archive_kind(struct span head);

/* Appends a command that extracts the stores into `directory`, which is a word of the shell's. */
void archive_command(const char *kind, const char *path, const char *directory, struct buffer *out);

/* Fills `err` with CAUSE_ARCHIVE, and that command as the remedy. Returns false. */
bool archive_refuse(const char *kind, const char *path, struct error *err);
