/*
 * Reads and changes the files in MIOpen's own directory, also while it runs. A text file is
 * replaced whole, under MIOpen's lock, so that not even SIGKILL leaves half a line. Lines that it
 * loses by that are appended to NAME.set-aside. For one thread.
 */
#pragma once

#include "tuning/lock.h"
#include "tuning/read.h"

/* Adds the names of the user files. In a directory such as /tmp, those of others do not count. */
bool tuning_list(const struct tuning_directory *directory, struct vector *names, struct error *err);

/* As tuning_read, under the lock if it is to be had. A missing file has no records. */
bool tuning_read_locked(struct tuning_set *set, const struct tuning_directory *directory,
                        const char *name, struct tuning_listener listener, struct error *err);

enum tuning_repair {
    REPAIR_NONE,    /* bad lines alone are no reason to write the file */
    REPAIR_HARMFUL, /* lines on which MIOpen fails are, and so is another owner */
    REPAIR_ALL,     /* any bad line is, and none stays */
};

struct tuning_edit {
    const char *name;
    struct tuning_file *incoming; /* records to add where the file has none, or NULL */
    enum tuning_repair repair;
    bool job_may_start; /* take the lock even if no MIOpen has used it yet */

    /* Optional. Whether a record of the file goes; `rival` is the incoming one, or NULL. */
    bool (*drops)(void *context, const struct tuning_file *file, const struct tuning_record *record,
                  const struct tuning_record *rival);
    /* Optional. Told of each incoming record that was written. */
    void (*on_added)(void *context, const struct tuning_file *file,
                     const struct tuning_record *record);
    void *context;

    /* Results */
    size_t added, set_aside, total;
};

bool tuning_edit(const struct tuning_directory *directory, struct tuning_edit *edit,
                 struct error *err);
