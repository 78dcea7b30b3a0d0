/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The field numbers of pprof's profile.proto, and what softpt adds to it.
 *
 * A sample is a node of the call tree, and its outermost location is the command.  The state of
 * the run is in comments, which pprof shows and keeps.  Fields from 100 on are ours; other readers
 * skip them, and a file that has lost them is still a valid profile.
 */
#ifndef SOFTPT_PPROF_FORMAT_H
#define SOFTPT_PPROF_FORMAT_H

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};

enum { VALUE_TYPE_NAME = 1, VALUE_TYPE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };

enum {
	MAPPING_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES = 8,
	MAPPING_HAS_LINES = 9,
	MAPPING_HAS_INLINE_FRAMES = 10,
};

enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_LINE = 4,
	LOCATION_TAIL_CALL = 100,	/* the caller jumped here, and its frame is gone */
};

enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_SYMBOL = 3,
	FUNCTION_FILE = 4,
	FUNCTION_LINE = 5,
	/* As in struct function. */
	FUNCTION_CALLS = 100,
	FUNCTION_INSTRUCTIONS = 101,
	FUNCTION_UNNAMED = 102,
	FUNCTION_INLINED = 103,
	FUNCTION_LIBRARY = 104,
};

#define TYPE_CALLS		"calls"
#define TYPE_TIME		"time"
#define TYPE_INSTRUCTIONS	"instructions"

/* Each of these is followed by the text from struct profile. */
#define COMMENT_MISSING		"Incomplete: "
#define COMMENT_FAILURE		"Failed: the program "
#define COMMENT_DOUBT		"Not known to be whole: "
/* This one comes last in the file, so a file that has it is not cut short. */
#define COMMENT_SCOPE		"softpt traced "

#define COMMENT_WHOLE		"The run is whole, and succeeded"
#define COMMENT_TOO_DEEP	"The deepest calls count as part of their callers"
#define COMMENT_TOO_LARGE	"The last call paths count as part of their callers"

#endif
