/* Lets SQLite write through a descriptor, since its own VFS can open only a file with a name. */
#pragma once

#include <sqlite3.h>

/* Opens a database, which must have no journal, on the caller's descriptor. As sqlite3_open. */
int newfile_vfs_open(int fd, sqlite3 **db);
