#pragma once

#include "kdb/cli/files.h"

#define live_files_open files_open_loadable
