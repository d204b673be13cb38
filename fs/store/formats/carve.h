/*
 * For salvage: finds kern_db rows in a file's leaf pages, without SQLite, which can reach a row
 * only through the header, the schema and every page above it. The md5 tells whether it is intact.
 */
#pragma once

#include "store/sqlite/scan.h"

/* Their ids are STORE_CARVED_ID or more, so these rows hide any that SQL finds. */
bool carve_scan(const struct scan *scan, struct error *err);
bool carve_read(struct connection *connection, int64_t id, bool with_bytes, struct blob *blob,
                struct error *err);
