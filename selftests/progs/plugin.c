// SPDX-License-Identifier: GPL-2.0
/* A library to load and unload. */

int plugin_function(void)
{
	return 1;
}
