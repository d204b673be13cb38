/* How a database file keeps its journal. Callable from any thread. */
#pragma once

#include <stdbool.h>

/*
 * Whether the file's header asks for a write-ahead log. It opens and closes the file, so call it
 * only while no live store has that file open.
 */
bool journal_is_wal(const char *path);
