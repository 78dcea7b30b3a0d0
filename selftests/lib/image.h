/* SPDX-License-Identifier: GPL-2.0 */
/* The code of a live process, as libipt reads it. */
#ifndef SELFTESTS_IMAGE_H
#define SELFTESTS_IMAGE_H

#include <intel-pt.h>

#include "util.h"

struct image;

/* Makes @target read the memory of @pid, or of the caller if that is 0. */
struct image *image_attach(struct pt_image *target, pid_t pid);
void image_free(struct image *image);

#endif
