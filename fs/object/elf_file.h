/*
 * Whether an ELF file is all there, and what it is built for. Read by hand because libelf shows a
 * cut-off section table as no table. Allocates nothing; the time is linear in the file's size.
 */
#pragma once

#include "object/object.h"

/* Never OBJECT_BUNDLE. */
enum object_shape elf_file_shape(struct span bytes);

/* Needs the header alone. */
struct gpu_name elf_file_gpu(struct span bytes);
