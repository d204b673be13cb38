/*
 * One line of a find or tuning file, and what MIOpen makes of a bad one. No state.
 *
 *     KEY=ID:VALUES;ID:VALUES...
 *
 *     find, from ROCm 5.6    SOLVER:MILLISECONDS,WORKSPACE,ALGORITHM
 *     find, before           ALGORITHM:SOLVER,MILLISECONDS,WORKSPACE,NAME,CONFIG
 *     perf                   SOLVER:PARAMETERS, which may hold more colons
 */
#pragma once

#include "base/bounds.h"
#include "tuning/name.h"

#include <stdint.h>

#define TUNING_LINE_MAX MIB
#define TUNING_ITEMS_MAX 256 /* on a line; MIOpen has fewer solvers */

enum line_effect {
    LINE_GOOD,
    LINE_IGNORED, /* MIOpen passes over it, or over the part that is wrong */
    LINE_BOGUS,   /* it goes by a time that no solver took */
    LINE_FAILS,   /* the call that reads it fails */
    LINE_FOREIGN, /* so too in every MIOpen that we know, but a newer one may have written it */
};

struct line {
    struct span key, items; /* the key has no data if the line has none */
    enum line_effect effect;
    const char *cause; /* unless it is LINE_GOOD */

    /* Of a good find line. */
    struct span solver; /* the fastest */
    float time;
    bool is_checkable; /* a cut anywhere inside its last item would show */
};

/* `text` is without its line end. */
struct line line_parse(enum tuning_kind kind, struct span text);

/* MIOpen had it only in its first releases, so only the old form has. */
#define RETIRED_ALGORITHM "miopenConvolutionFwdAlgoStaticCompiledGEMM"

struct find_item {
    struct span id, solver, algorithm;
    struct span measures; /* "MILLISECONDS,WORKSPACE" */
    float time;
    uint64_t workspace;
};

/* Takes the next item off those of a good find line. */
struct find_item line_take_item(struct span *items);
