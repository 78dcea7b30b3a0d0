// SPDX-License-Identifier: GPL-2.0
#include "protobuf.h"

void pb_put_varint(struct pb_message *message, u64 value)
{
	for (; value >= 0x80; value >>= 7)
		*vector_push(message) = value | 0x80;
	*vector_push(message) = value;
}

/* 0 is every field's default, and is left out. */
void pb_put_number(struct pb_message *message, u32 field, u64 value)
{
	if (!value)
		return;
	pb_put_varint(message, field << 3 | WIRE_VARINT);
	pb_put_varint(message, value);
}

void pb_put_bytes(struct pb_message *message, u32 field, const void *bytes, size_t size)
{
	pb_put_varint(message, field << 3 | WIRE_BYTES);
	pb_put_varint(message, size);
	for (size_t i = 0; i < size; i++)
		*vector_push(message) = ((const u8 *)bytes)[i];
}

static bool reject(struct pb_input *input)
{
	*input = (struct pb_input){ .malformed = true };
	return false;
}

bool pb_take_varint(struct pb_input *input, u64 *value)
{
	*value = 0;
	if (!input->left)
		return false;
	for (int i = 0; i < MAX_VARINT_SIZE && input->left; i++) {
		u8 byte = *input->at++;

		input->left--;
		*value |= (u64)(byte & 0x7f) << 7 * i;
		if (byte < 0x80)
			return true;
	}
	return reject(input);
}

bool pb_take_field(struct pb_input *input, struct pb_field *field)
{
	u64 key, size;

	if (!pb_take_varint(input, &key))
		return false;
	*field = (struct pb_field){ .number = key >> 3, .type = key & 7, .bytes = *input };
	switch (field->type) {
	case WIRE_VARINT:
		if (!pb_take_varint(input, &field->value))
			return reject(input);
		field->bytes.left -= input->left;
		return true;
	case WIRE_BYTES:
		if (!pb_take_varint(input, &size))
			return reject(input);
		break;
	case WIRE_FIXED64:
		size = sizeof(u64);
		break;
	case WIRE_FIXED32:
		size = sizeof(u32);
		break;
	default:
		return reject(input);
	}
	if (size > input->left)
		return reject(input);
	field->bytes = (struct pb_input){ .at = input->at, .left = size };
	input->at += size;
	input->left -= size;
	return true;
}
