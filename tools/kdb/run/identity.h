/* Which MIOpen the command will load, and what follows from that. */
#pragma once

#include "kdb/run/config.h"

bool identity_check_tag(const char *tag, struct error *err);

/* `library` and `tag` are the options' values, or NULL. */
bool identity_find(struct run_config *config, char *const *command, const char *library,
                   const char *tag, struct error *err);

/* A file of this installation: beside kdb, else in `places` from there. NULL if there is none. */
char *identity_own_file(const char *name, const char *places);
