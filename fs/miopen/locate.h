/* Finds the libMIOpen.so that a command will load, without running it. The caller frees results. */
#pragma once

/* `words` are the command line, and end with NULL; there may be none. NULL if none was found. */
char *locate_miopen(char *const *words);

/* The db directory that was installed with `library`, or NULL. */
char *locate_db_directory(const char *library);
