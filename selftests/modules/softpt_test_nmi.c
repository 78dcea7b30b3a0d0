// SPDX-License-Identifier: GPL-2.0
/*
 * Throttles an event as perf_event_throttle_group() does in newer kernels, for guests that have
 * no PMU to raise the NMI. Write an event's descriptor to a file in debugfs: "stop" calls
 * pmu->stop() from an NMI on the event's CPU, and "start" calls pmu->start() with interrupts off.
 * Both fail with EAGAIN if the event is not on a CPU.
 */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <asm/apic.h>
#include <asm/nmi.h>

static struct dentry *directory;
static DEFINE_MUTEX(request_lock);

/* The event's CPU sets @result, and then clears @event. */
static struct {
	struct perf_event *event;
	int cpu;
	bool stop;
	int result;
} request;

static void serve_request(void *unused)
{
	struct perf_event *event = request.event;

	request.result = -EAGAIN;
	/* The core keeps a PMU from overflowing while it holds this lock to schedule a group. */
	if (event->state == PERF_EVENT_STATE_ACTIVE && event->oncpu == smp_processor_id() &&
	    !(request.stop && raw_spin_is_locked(&event->ctx->lock))) {
		if (request.stop)
			event->pmu->stop(event, 0);
		else
			event->pmu->start(event, 0);
		request.result = 0;
	}
	/* Pairs with the wait in send_request(). */
	smp_store_release(&request.event, NULL);
}

static int handle_nmi(unsigned int type, struct pt_regs *regs)
{
	/* Pairs with the store in send_request(). */
	if (!smp_load_acquire(&request.event) || !request.stop || request.cpu != smp_processor_id())
		return NMI_DONE;
	serve_request(NULL);
	return NMI_HANDLED;
}

static int send_request(struct perf_event *event, bool stop)
{
	int cpu = READ_ONCE(event->oncpu);

	if (cpu < 0)
		return -EAGAIN;
	request.cpu = cpu;
	request.stop = stop;
	/* Pairs with the load in handle_nmi(). */
	smp_store_release(&request.event, event);

	preempt_disable();
	if (stop)
		apic->send_IPI_mask(cpumask_of(cpu), NMI_VECTOR);
	else
		smp_call_function_single(cpu, serve_request, NULL, false);
	/* To sleep would take the caller's own event off the CPU before the NMI came. */
	while (cpu == smp_processor_id() && READ_ONCE(request.event))
		cpu_relax();
	preempt_enable();

	/* Pairs with the store in serve_request(). */
	while (smp_load_acquire(&request.event))
		usleep_range(100, 200);
	return request.result;
}

static int control_set(void *stop, u64 fd)
{
	struct file *file = fget(fd);
	int err = -EBADF;

	if (!file)
		return err;
	/* perf_event_get() is not exported. */
	if (!strcmp(file->f_path.dentry->d_name.name, "[perf_event]")) {
		mutex_lock(&request_lock);
		cpus_read_lock();
		err = send_request(file->private_data, stop);
		cpus_read_unlock();
		mutex_unlock(&request_lock);
	}
	fput(file);
	return err;
}
DEFINE_DEBUGFS_ATTRIBUTE(control_operations, NULL, control_set, "%llu\n");

static int __init throttle_init(void)
{
	int err = register_nmi_handler(NMI_LOCAL, handle_nmi, 0, KBUILD_MODNAME);

	if (err)
		return err;
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file_unsafe("stop", 0200, directory, (void *)true, &control_operations);
	debugfs_create_file_unsafe("start", 0200, directory, NULL, &control_operations);
	return 0;
}
module_init(throttle_init);

static void __exit throttle_exit(void)
{
	debugfs_remove(directory);
	unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);
}
module_exit(throttle_exit);

MODULE_DESCRIPTION("Stops a perf event from an NMI, for softpt's tests");
MODULE_LICENSE("GPL");
