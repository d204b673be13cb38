#pragma once

#define KDBFS_VERSION "0.1.0"
