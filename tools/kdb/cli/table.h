#pragma once

#include "kdb/cli/grid.h"
