/* Variables that force a search, turn a cache off, or do nothing because they are misspelt. */
#pragma once

#include "kdb/doctor/exam.h"

void variables_examine(struct exam *exam);
