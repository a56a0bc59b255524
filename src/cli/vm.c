#include "qemu/vm.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/record_summary.h"
#include "cli/ring_options.h"
#include "cli/terminal.h"
#include "gdb/vm_server.h"
#include "qemu/vm_scope.h"

static void notify(const char *message)
{
	print_notice("%s", message);
}

static struct trail_error *read_options(const struct arguments *arguments,
					struct vm_options *options)
{
	const char *scope = argument_text(arguments, "scope");
	uint64_t blocks = argument_number(arguments, "max-blocks", VM_BLOCKS_PER_SPACE);
	*options = (struct vm_options){
		.record = {.command = arguments->operands,
			   .output = argument_text(arguments, "output"),
			   .snapshot_on = argument_list(arguments, "snapshot-on"),
			   .notify = notify},
		.logs_data = argument_flag(arguments, "data"),
		.blocks_per_space = (uint32_t)MIN(blocks, VM_BLOCKS_PER_SPACE_MAX),
		.symfs = argument_list(arguments, "symfs"),
		.vmlinux = argument_text(arguments, "vmlinux"),
		.kallsyms = argument_text(arguments, "kallsyms"),
	};
	if (!arguments->operand_count)
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"give QEMU's command line, as in `-- qemu-system-arm -M virt ...`");
	struct trail_error *err = vm_command_read(arguments->operands, &options->qemu);
	if (!err)
		err = vm_scope_parse(scope ? scope : "all", options->qemu.isa, &options->scope);
	const char *complaint = err ? NULL : ring_options_read(arguments, &options->record);
	return complaint ? error_new(TRAIL_ERROR_ARGUMENT, "%s", complaint) : err;
}

static struct trail_error *listen_for_gdb(const char *address, struct vm_options *options,
					  struct stub_server **out)
{
	if (options->qemu.has_stub)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--gdb takes the place of QEMU's -s and -gdb; leave those out");
	struct trail_error *err = stub_server_create(address, notify, out);
	if (!err)
		options->stub_path = stub_server_stub_path(*out);
	return err;
}

static void announce(const struct rsp_listener *listener, const struct vm_options *options,
		     bool is_quiet)
{
	const char *state = options->qemu.starts_stopped
				    ? "the guest waits"
				    : "the guest runs; with QEMU's -S it would wait";
	record_announce_gdb(listener, state, is_quiet);
}

static struct trail_error *record(const struct arguments *arguments, struct vm_options *options,
				  struct record_outcome *outcome)
{
	const char *address = argument_text(arguments, "gdb");
	struct stub_server *server = NULL;
	struct vm *vm = NULL;
	struct trail_error *err = address ? listen_for_gdb(address, options, &server) : NULL;
	if (!err)
		err = vm_start(options, &vm, &outcome->status);
	if (!err && server) {
		vm_server_start(server, vm, !options->qemu.starts_stopped);
		announce(stub_server_listener(server), options, argument_flag(arguments, "quiet"));
	}
	if (!err)
		err = vm_finish(vm, outcome);
	stub_server_destroy(server);
	if (vm)
		vm_destroy(vm);
	return err;
}

static int run(const struct arguments *arguments)
{
	struct vm_options options;
	struct trail_error *err = read_options(arguments, &options);
	if (err) {
		int status = usage_error(arguments->command, "%s", trail_error_message(err));
		trail_error_destroy(err);
		return status;
	}
	struct record_outcome outcome = {.status = RECORD_STATUS_FAILED};
	err = record(arguments, &options, &outcome);
	if (argument_flag(arguments, "json")) {
		record_print_summary_json(&outcome, err);
		trail_error_destroy(err);
	} else if (err) {
		print_error(err);
	} else if (!argument_flag(arguments, "quiet")) {
		record_print_summary(&options.record, &outcome);
	}
	free(outcome.path);
	return outcome.status;
}

static const struct command_option option_table[] = {
	{"output", 'o', OPTION_PATH, "TRAIL",
	 .help = "Write this file, replacing it. With -, write to standard output, and send QEMU's "
		 "output to standard error. The default is a new file named after QEMU."},
	{"quiet", 'q', .help = "Print only warnings and errors."},
	{"json", .help = "End with a summary in JSON, on standard error."},
	{"scope", 0, OPTION_TEXT, "SCOPE", .help = "Record only this. The default is all."},
	{"gdb", 0, OPTION_TEXT, "ADDRESS",
	 .help = "Serve GDB at this port, HOST:PORT or Unix socket, with tracepoints and `monitor "
		 "scope`. Give QEMU -S to have the guest wait."},
	{"data", .help = "Also log the address and value of each load and store in the scope."},
	{"symfs", 0, OPTION_LIST, "DIR",
	 .help = "Name user code from the programs and libraries under this folder."},
	{"vmlinux", 0, OPTION_PATH, "FILE", .group = 1,
	 .help = "Name the kernel's code, or a bare-metal image's, from this ELF file. The default "
		 "is QEMU's -kernel, if that is one."},
	{"kallsyms", 0, OPTION_PATH, "FILE", .group = 1,
	 .help = "Name the kernel's code from its System.map, or its /proc/kallsyms of any boot."},
	{"ring", 0, OPTION_TEXT, "SIZE",
	 .help = "Keep only the newest SIZE bytes of history, such as 64M, in memory, and write "
		 "them as NAME.N.trail at each snapshot."},
	{"snapshot-on", 0, OPTION_LIST, "WHEN",
	 .help = "Take a snapshot on a panic, at QEMU's exit, on a signal to the recorder "
		 "(SIGUSR1) "
		 "or at a time (30s). The default is panic,exit. Implies --ring 64M."},
	{"max-snapshots", 0, OPTION_NUMBER, "N", .minimum = 1,
	 .help = "Take at most this many, besides one at the very end. The default is 10."},
	{"max-blocks", 0, OPTION_NUMBER, "N", .minimum = 10,
	 .help = "Have QEMU translate its code afresh after this many distinct blocks, which "
		 "bounds the plugin's memory. The default is a million, or about 300 MB."},
	{0},
};

const struct command command_vm = {
	.name = "vm",
	.summary = "Run QEMU and record every instruction of its guest",
	.description =
		"PROGRAM is an unmodified qemu-system-arm, -aarch64, -riscv64 or -x86_64 of "
		"version "
		"10, with your own options. Each of the guest's CPUs becomes a stream, with its "
		"exceptions and interrupts. The guest needs no agent, and may be bare metal.\n"
		"SCOPE is all; kernel, for privileged code; user, for every process's user code; "
		"task:NAME or task:PID, for one Linux process with all its threads and the "
		"kernel's "
		"work for it; process:NAME or process:PID, for its user code alone; or none. task "
		"and "
		"process need an Arm guest.\n"
		"Exits as QEMU did; with 125 if recording failed, 126 if QEMU can't be run, and "
		"127 "
		"if it was not found.",
	.operands = OPERANDS_PROGRAM,
	.options = option_table,
	.examples =
		(const struct command_example[]){
			{"backtrail vm -- qemu-system-arm -M mps2-an385 -nographic -kernel app.elf",
			 "Record a Cortex-M image."},
			{"backtrail vm --scope process:httpd --symfs rootfs -- qemu-system-aarch64 "
			 "...",
			 "Record one process of a Linux guest."},
			{"backtrail vm --snapshot-on panic --kallsyms System.map -- "
			 "qemu-system-arm ...",
			 "Keep the history that leads to a kernel panic."},
			{0},
		},
	.usage_status = RECORD_STATUS_FAILED,
	.run = run,
};
