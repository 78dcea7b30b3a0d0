// SPDX-License-Identifier: GPL-2.0
/* A call stack, rebuilt from branches that are made up here. */
#include <stdio.h>

#include "analysis/profile.h"
#include "replay/stack.h"
#include "unit.h"

/* Each function gets this much of the address space, in the order in which it is first named. */
#define FUNCTION_SIZE	0x1000

static struct profile profile;
static struct image image = { .functions = &profile.functions };
static struct space space = { .image = &image };
static struct stacks waiting, taken;
static u64 last_id;
static struct stack stack;

static struct place at(const char *name, u64 offset)
{
	struct function *function = function_named(&profile.functions, name, SIZE_MAX);
	u64 index = 0;

	while (profile.functions.at[index] != function)
		index++;
	return (struct place){ (index + 1) * FUNCTION_SIZE + offset, function, !offset, false };
}

static void begin(const char *name)
{
	if (!profile.tree.root)
		profile_init(&profile);
	stack_release(&stack);
	stacks_release(&waiting);
	stacks_release(&taken);
	waiting = (struct stacks){};
	taken = (struct stacks){};
	stack = (struct stack){ .tree = &profile.tree, .last_id = &last_id, .waiting = &waiting,
				.taken = &taken, .space = &space };
	stack_set_command(&stack, at("command", 0).function);
	stack_transfer(&stack, TRANSFER_RESUME, 0, at(name, 0));
}

/* The branch is at @offset in the innermost function. */
static void go(enum transfer how, u64 offset, const char *name, u64 to_offset)
{
	u64 from = at(stack_top(&stack)->function->symbol, offset).address;

	stack_transfer(&stack, how, from, at(name, to_offset));
}

static void call(u64 offset, const char *name)
{
	go(TRANSFER_CALL, offset, name, 0);
}

/* To just behind the call of five bytes at @call_offset. */
static void return_to(const char *name, u64 call_offset)
{
	go(TRANSFER_RETURN, 0x800, name, call_offset + 5);
}

/* The frames that a report shows, outermost first. */
static const char *frames_text(void)
{
	static char text[256];
	int len = 0;

	text[0] = '\0';
	vector_each(frame, &stack.frames)
		if (!frame->hidden)
			len += snprintf(text + len, sizeof(text) - len, "%s%s", len ? " " : "",
					frame->function->symbol);
	return text;
}

#define expect_frames(text) \
	expect(!strcmp(frames_text(), text), "the stack is '%s', not '%s'", frames_text(), text)

static void a_return_ends_the_innermost_call(void)
{
	begin("main");
	call(10, "walk");
	call(20, "walk");
	expect_frames("main walk walk");
	expect(stack.counted && stack_node(&stack)->depth == 4, "the call has no node of its own");
	return_to("walk", 20);
	expect_frames("main walk");
	return_to("main", 10);
	expect_frames("main");
}

static void a_tail_call_replaces_its_callers_frame(void)
{
	begin("main");
	call(10, "first");
	go(TRANSFER_DIRECT, 30, "second", 0);
	expect_frames("main second");
	expect(stack_top(&stack)->tail && stack.counted, "it is not counted as a tail call");
	return_to("main", 10);
	expect_frames("main");
}

static void a_jump_into_a_cold_part_is_no_call(void)
{
	begin("main");
	call(10, "hot");
	go(TRANSFER_DIRECT, 30, "cold", 16);
	expect_frames("main cold");
	expect(!stack.counted, "it is counted");
}

static void a_plt_entry_is_part_of_its_caller(void)
{
	struct node *caller;

	begin("main");
	caller = stack_node(&stack);
	call(10, STUB_NAME);
	expect_frames("main");
	expect(stack_node(&stack) == caller && !stack.counted, "it has a node");
	go(TRANSFER_INDIRECT, 1, "puts", 0);
	expect_frames("main puts");
	expect(stack_node(&stack)->parent == caller && stack.counted, "main has not called puts");
	return_to("main", 10);
	expect_frames("main");
}

static void calls_within_a_function_make_no_frame(void)
{
	begin("main");
	call(10, "pic");
	go(TRANSFER_CALL, 20, "pic", 25);
	expect(stack.frames.len == 2, "a call that only fetches its address has a frame");
	/* A retpoline, whose return is an indirect jump. */
	go(TRANSFER_CALL, 40, "pic", 60);
	expect_frames("main pic");
	go(TRANSFER_RETURN, 70, "target", 0);
	expect_frames("main target");
}

static void longjmp_lands_in_the_frame_that_called_setjmp(void)
{
	begin("main");
	call(10, "dive");
	call(20, "_setjmp");
	return_to("dive", 20);
	call(40, "dive");
	call(40, "dive");
	call(60, "longjmp");
	go(TRANSFER_INDIRECT, 30, "dive", 25);
	expect_frames("main dive");
}

static void a_signal_handler_nests_and_returns(void)
{
	begin("main");
	call(10, "work");
	go(TRANSFER_RESUME, 50, "work", 50);
	expect_frames("main work");
	go(TRANSFER_RESUME, 50, "handler", 0);
	expect_frames("main work handler");
	go(TRANSFER_RETURN, 30, "__restore_rt", 0);
	stack_transfer(&stack, TRANSFER_RESUME, at("__restore_rt", 7).address, at("work", 50));
	expect_frames("main work");
}

static void coroutines_keep_their_own_stacks(void)
{
	begin("main");
	call(10, "schedule");
	call(20, "swapcontext");
	go(TRANSFER_RETURN, 90, "body", 0);
	expect_frames("body");
	call(30, "yield");
	call(40, "swapcontext");
	return_to("schedule", 20);
	expect_frames("main schedule");
	call(20, "swapcontext");
	return_to("yield", 40);
	expect_frames("body yield");
}

/* As in progs/waiters.go: two kinds of goroutine, which can wait at the same two places. */
struct goroutine {
	const char *body, *step;
	enum { UNSTARTED, RECEIVING, SLEEPING, AWAKE, DONE } state;
	int steps;
	size_t thread;		/* that it last ran on */
};

static void yield_in(const char *name, u64 offset)
{
	call(offset, name);
	call(10, "runtime.mcall");
	call(10, "schedule");
}

static void switch_to(const char *name, u64 offset)
{
	call(10, "gogo");
	go(TRANSFER_INDIRECT, 10, name, offset);
}

static void begin_step(struct goroutine *goroutine)
{
	if (goroutine->steps == 2) {
		yield_in("exit", 30);
		goroutine->state = DONE;
		return;
	}
	call(10 + 10 * goroutine->steps, goroutine->step);
	call(10, "wait");
	yield_in("receive", 10);
	goroutine->state = RECEIVING;
}

static void end_step(struct goroutine *goroutine)
{
	char frames[64];

	return_to("wait", 20);
	return_to(goroutine->step, 10);
	snprintf(frames, sizeof(frames), "%s %s", goroutine->body, goroutine->step);
	expect_frames(frames);
	return_to(goroutine->body, 10 + 10 * goroutine->steps++);
	begin_step(goroutine);
}

static void advance(struct goroutine *goroutine)
{
	switch (goroutine->state) {
	case UNSTARTED:
		switch_to(goroutine->body, 0);
		begin_step(goroutine);
		break;
	case RECEIVING:
		switch_to("receive", 15);
		return_to("wait", 10);
		call(20, "sleep");
		goroutine->state = SLEEPING;
		break;
	case SLEEPING:
		if (one_in(2)) {
			end_step(goroutine);
			break;
		}
		/* Its thread has lost its turn. */
		call(10, "runtime.mcall");
		call(10, "schedule");
		goroutine->state = AWAKE;
		break;
	case AWAKE:
		switch_to("sleep", 15);
		end_step(goroutine);
		break;
	case DONE:
		break;
	}
}

static void run_random_schedule(void)
{
	struct goroutine goroutines[6];
	struct stack threads[ARRAY_SIZE(goroutines)];
	bool asleep[ARRAY_SIZE(threads)] = {};

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		goroutines[i] = (struct goroutine){ i % 2 ? "first" : "second",
						    i % 2 ? "firstStep" : "secondStep" };
		begin("schedule");
		threads[i] = stack;
		stack = (struct stack){};
	}
	for (int turn = 0; turn < 100 && !unit_failed(); turn++) {
		struct goroutine *next = &goroutines[random_below(ARRAY_SIZE(goroutines))];

		if (next->state != SLEEPING) {
			do
				next->thread = random_below(ARRAY_SIZE(threads));
			while (asleep[next->thread]);
		}
		stack = threads[next->thread];
		advance(next);
		threads[next->thread] = stack;
		asleep[next->thread] = next->state == SLEEPING;
	}
	stack = (struct stack){};
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		stack_release(&threads[i]);
}

static void goroutines_keep_their_callers_in_any_schedule(void)
{
	for (unsigned long left = unit_rounds(300); left && !unit_failed(); left--)
		run_random_schedule();
}

static void a_caller_that_was_not_seen_is_not_guessed(void)
{
	begin("inner");
	return_to("outer", 10);
	expect_frames("outer");
	call(20, "leaf");
	return_to("elsewhere", 10);
	expect_frames("elsewhere");
}

static void a_return_can_skip_frames(void)
{
	begin("main");
	call(10, "first");
	call(20, "second");
	call(30, "third");
	return_to("first", 20);
	expect_frames("main first");
}

static void frames_beyond_the_depth_of_the_tree_still_return(void)
{
	begin("main");
	call(10, "dive");
	for (int i = 0; i < 2 * TREE_MAX_DEPTH; i++)
		call(20, "dive");
	expect(profile.tree.too_deep && stack_node(&stack)->depth == TREE_MAX_DEPTH, "no limit");
	for (int i = 0; i < 2 * TREE_MAX_DEPTH; i++)
		return_to("dive", 20);
	expect_frames("main dive");
	expect(stack_node(&stack)->depth == 3, "the node is %u deep", stack_node(&stack)->depth);
}

static void take_random_branch(u64 *quick)
{
	static const char *const names[] = { "a", "b", "c", STUB_NAME, "setjmp", "swapcontext" };
	static const struct {
		enum block_end end;
		enum transfer how;
	} kinds[] = {
		{ BLOCK_CALL, TRANSFER_CALL }, { BLOCK_INDIRECT_CALL, TRANSFER_CALL },
		{ BLOCK_RETURN, TRANSFER_RETURN }, { BLOCK_RETURN, TRANSFER_RETURN },
		{ BLOCK_JUMP, TRANSFER_DIRECT }, { BLOCK_CONDITIONAL, TRANSFER_DIRECT },
		{ BLOCK_INDIRECT_JUMP, TRANSFER_INDIRECT }, { BLOCK_FAR_CALL, TRANSFER_RESUME },
	};
	static struct frame copies[64];
	__auto_type kind = random_of(kinds);
	struct frame *top = stack_top(&stack), *next;
	struct vertex from = { .address = at(top->function->symbol, 10).address, .end = kind.end };
	struct place to = at(random_of(names), one_in(2) ? 0 : 15 + 5 * random_below(2));
	struct stack copy = stack;
	bool counted = false;

	if (kind.end == BLOCK_RETURN && stack.frames.len > 1 && !one_in(8))
		to = at(top[-1].function->symbol, 15);
	copy.frames = (struct frames){ copies, stack.frames.len, ARRAY_SIZE(copies) };
	memcpy(copies, stack.frames.at, stack.frames.len * sizeof(*copies));
	next = stack_transfer_quickly(&copy, stack_top(&copy), &from, to, &counted);
	stack.counted = false;
	stack_transfer(&stack, kind.how, from.address, to);
	if (!next)
		return;
	++*quick;
	expect(next - copies + 1 == stack.frames.len && counted == stack.counted &&
	       !memcmp(next, stack_top(&stack), offsetof(struct frame, id)),
	       "they differ on a branch of kind %d to %s", kind.end, to.function->symbol);
}

static void the_quick_way_agrees_with_the_full_one(void)
{
	unsigned long rounds = unit_rounds(1000);
	u64 quick = 0;

	for (unsigned long left = rounds; left && !unit_failed(); left--) {
		begin("main");
		for (int i = 0; i < 50; i++)
			take_random_branch(&quick);
	}
	expect(quick > 10 * rounds, "only %llu branches took the quick way", quick);
}

int main(void)
{
	static const struct unit_test tests[] = {
		UNIT_TEST(a_return_ends_the_innermost_call),
		UNIT_TEST(a_tail_call_replaces_its_callers_frame),
		UNIT_TEST(a_jump_into_a_cold_part_is_no_call),
		UNIT_TEST(a_plt_entry_is_part_of_its_caller),
		UNIT_TEST(calls_within_a_function_make_no_frame),
		UNIT_TEST(longjmp_lands_in_the_frame_that_called_setjmp),
		UNIT_TEST(a_signal_handler_nests_and_returns),
		UNIT_TEST(coroutines_keep_their_own_stacks),
		UNIT_TEST(goroutines_keep_their_callers_in_any_schedule),
		UNIT_TEST(a_caller_that_was_not_seen_is_not_guessed),
		UNIT_TEST(a_return_can_skip_frames),
		UNIT_TEST(frames_beyond_the_depth_of_the_tree_still_return),
		UNIT_TEST(the_quick_way_agrees_with_the_full_one),
	};

	return unit_run(tests, ARRAY_SIZE(tests));
}
