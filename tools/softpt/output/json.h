/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_JSON_H
#define SOFTPT_JSON_H

/* @raw as a JSON string, with its quotes.  The caller frees it. */
char *json_string(const char *raw);

#endif
