/*
 * MIOpen reads its user database, and often its system store, without kdbfs. So the auditor notes
 * each key that MIOpen's own calls of miopen::LoadBinary ask for, where that symbol is visible.
 */
#pragma once

/* Returns la_objopen's flags for MIOpen. `notes` is the file of base/use.h, and lasts. */
unsigned use_watch(const char *notes);
