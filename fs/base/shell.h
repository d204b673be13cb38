/* Words for a user to paste into a shell. */
#pragma once

#include "base/buffer.h"

/* Appends `text` as one word that a terminal shows as it is. */
void shell_quote(struct buffer *out, const char *text);
