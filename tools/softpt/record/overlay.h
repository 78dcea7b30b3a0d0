/* SPDX-License-Identifier: GPL-2.0 */
/*
 * On overlayfs, what a process maps is a file of one of the layers.  Older kernels compare a
 * filter with that file, and newer ones with the file that was named.
 */
#ifndef SOFTPT_OVERLAY_H
#define SOFTPT_OVERLAY_H

#include <stdbool.h>
#include <sys/types.h>

bool is_on_overlay(int fd);
char *overlay_layer_file(int fd, const char *name, pid_t pid);

#endif
