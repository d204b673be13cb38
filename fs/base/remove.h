/* Measures and removes whole trees. No link is followed, and no other filesystem entered. */
#pragma once

#include <stdint.h>

/* The sum of the files' sizes at or under `name`. What cannot be read counts nothing. */
uint64_t size_of_tree(int directory, const char *name);

/* As far as it can. It never looks into a mount point, so a stuck filesystem holds nobody up. */
void remove_tree(int directory, const char *name);

/* The same for all that is in the directory. */
void remove_contents(int directory);
