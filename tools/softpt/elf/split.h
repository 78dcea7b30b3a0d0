/* SPDX-License-Identifier: GPL-2.0 */
/* Split DWARF, where a unit is a skeleton, and its functions are in a .dwo file or a package. */
#ifndef SOFTPT_SPLIT_H
#define SOFTPT_SPLIT_H

#include "cursor.h"
#include "dwarf_file.h"

#define PACKAGE_COLUMNS 9

/* What the skeletons of one file share.  The caller sets the first two, and zeroes the rest. */
struct skeletons {
	struct elf_file *owner;
	struct dwarf_file *file;

	bool searched, complained;
	struct dwarf_file *package;
	struct cursor index, sections[PACKAGE_COLUMNS];
};

/* Only one can be open at a time.  Its strings last until the owner is closed. */
struct split_unit {
	Dwarf *dwarf;
	Dwarf_Die die;
	struct cursor info, addresses, ranges;
	u64 base;
	u16 version;
	u8 address_size, offset_size;
};

typedef void range_visitor(u64 start, u64 end, void *context);

bool split_begin(struct skeletons *skeletons, Dwarf_Die *skeleton, struct split_unit *unit);
void split_end(struct split_unit *unit);
bool split_address(const struct split_unit *unit, Dwarf_Die *die, int name, u64 *address);
void split_each_range(const struct split_unit *unit, Dwarf_Die *die, range_visitor *visit,
		      void *context);

#endif
