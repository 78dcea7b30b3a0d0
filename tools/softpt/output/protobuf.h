/* SPDX-License-Identifier: GPL-2.0 */
/* The wire format of Protocol Buffers, as far as pprof uses it. */
#ifndef SOFTPT_PROTOBUF_H
#define SOFTPT_PROTOBUF_H

#include "util/alloc.h"

#define MAX_VARINT_SIZE 10

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

/* A message that is being written.  A zeroed one is empty. */
struct pb_message {
	u8 *at;
	size_t len, room;
};

void pb_put_varint(struct pb_message *message, u64 value);
void pb_put_number(struct pb_message *message, u32 field, u64 value);
void pb_put_bytes(struct pb_message *message, u32 field, const void *bytes, size_t size);

/* What is left of a message that is being read. */
struct pb_input {
	const u8 *at;
	size_t left;
	bool malformed;
};

struct pb_field {
	u64 number;
	enum wire_type type;
	u64 value;		/* of a varint, and otherwise 0 */
	struct pb_input bytes;	/* of a varint too, so that it reads like a packed list of one */
};

/* These return false at the end of @input, and if it is malformed. */
bool pb_take_varint(struct pb_input *input, u64 *value);
bool pb_take_field(struct pb_input *input, struct pb_field *field);

#endif
