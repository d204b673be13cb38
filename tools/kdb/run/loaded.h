/*
 * Which MIOpen the job's processes really loaded, and whether the variables reached it. They leave
 * records in the private directory (preload/audit.h). Where they cannot, kdb looks in /proc.
 */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"
#include "kdb/run/config.h"

#include <stdint.h>

#define LOADED_DIRECTORY "loaded" /* in the private one */

enum loaded_verdict {
    LOADED_UNKNOWN,  /* none was seen, but a process could have loaded one unseen */
    LOADED_NONE,     /* so far */
    LOADED_EXPECTED, /* that build at any path; with none found, any that the user vouched for */
    LOADED_OTHER,    /* only another, which ran as it would bare and left the userdb alone */
    LOADED_MIXED,    /* another could not be turned away, and may have saved in the userdb */
};

/* Zeroed, its verdict is LOADED_UNKNOWN and it reports nothing. */
struct loaded {
    const struct run_config *config;
    char *directory;       /* of the records */
    bool audited;          /* environment_make has set LD_AUDIT */
    bool withheld;         /* it has not led MIOpen to the userdb */
    struct vector records; /* those read so far */
    size_t reported;       /* how many of them */
    int64_t due, interval; /* of loaded_poll */
};

/* Before `program` starts. `scratch` is the private directory. A failure costs the verdict. */
void loaded_open(struct loaded *loaded, const struct run_config *config, const char *scratch,
                 const char *program);

/*
 * Never waits, and works in a forked child too. Ask once more after the command has ended, before
 * the private directory goes.
 */
enum loaded_verdict loaded_verdict(struct loaded *loaded);

/* The path of the library that used the variables, as of the last verdict, or NULL. */
const char *loaded_library(const struct loaded *loaded);

/* Looks and reports, while the command runs. Returns the time until it must be called again. */
int64_t loaded_poll(struct loaded *loaded);

/* Warns once of each thing that kept kdb from helping, with its remedy. */
void loaded_report(struct loaded *loaded);

/* How far kdb's counts cover what the job did. */
struct sight {
    bool saw_miopen; /* the expected one */
    bool hides_compiles, hides_searches;
};

struct sight loaded_sight(const struct loaded *loaded);

/* For the run's last line: empty, or a clause from "; " on if no process was seen to load one. */
void loaded_remark(const struct loaded *loaded, struct buffer *line);
void loaded_free(struct loaded *loaded);
