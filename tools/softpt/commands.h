/* SPDX-License-Identifier: GPL-2.0 */
/* Each subcommand gets its own name as argv[0] and returns the exit status. */
#ifndef SOFTPT_COMMANDS_H
#define SOFTPT_COMMANDS_H

int doctor_main(int argc, char **argv);
int record_main(int argc, char **argv);
int profile_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int perf_main(int argc, char **argv);
int rr_main(int argc, char **argv);

#endif
