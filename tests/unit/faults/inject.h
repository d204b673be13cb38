/*
 * Makes the Nth allocation, write or sync fail, whether kdbfs, SQLite, bzip2 or zstd asks for it.
 * The linker sends those calls here (faults.mk). For one thread: the catalog's watcher is never
 * started, so that N names the same call in every run.
 */
#pragma once

#include <stdbool.h>

enum fault_kind {
    FAULT_ALLOCATION,
    FAULT_WRITE,
    FAULT_SYNC
};

struct fault {
    enum fault_kind kind;
    int code;        /* the errno of the failing call */
    unsigned nth;    /* from 1 */
    bool persistent; /* every later call of the kind fails too */
};

void fault_arm(struct fault fault);

/* Returns whether a call failed since fault_arm. */
bool fault_disarm(void);
