/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps the page fault of a full log out of perf's software events. */
#ifndef SOFTPT_MM_LOG_FAULT_H
#define SOFTPT_MM_LOG_FAULT_H

void spt_log_fault_hide(void);
void spt_log_fault_unhide(void);

#endif /* SOFTPT_MM_LOG_FAULT_H */
