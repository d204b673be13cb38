#pragma once

#define KDBFS_VERSION "0.2.0"
