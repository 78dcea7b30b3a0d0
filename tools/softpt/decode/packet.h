/* SPDX-License-Identifier: GPL-2.0 */
/* Parses the packets that walk.c does not read in place.  Only the decoder uses this. */
#ifndef SOFTPT_PACKET_H
#define SOFTPT_PACKET_H

#include "decoder.h"

enum event packet_peek(struct decoder *decoder, struct pt_packet *packet);

#endif
