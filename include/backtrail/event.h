/** @file
 * Positions, and the events that happen between instructions.
 */
#ifndef BACKTRAIL_EVENT_H
#define BACKTRAIL_EVENT_H

#include <stdbool.h>
#include <stdint.h>

/** `STREAM:N`: just before the stream's Nth instruction. Both count from 1, and a stream of N
 * instructions ends at N+1. A `rep` instruction counts once; one that faults does not count.
 */
struct trail_position {
	uint32_t stream; /**< the trail's own number for a thread or a CPU */
	uint64_t index;	 /**< N */
};

/** Later releases may add kinds: pass over those that you don't know. */
enum trail_event_kind {
	TRAIL_EVENT_START = 1, /**< the stream begins */
	TRAIL_EVENT_CONTEXT,   /**< its task, name or privilege is now this */
	TRAIL_EVENT_EXEC,      /**< its process became the program named by `text` */
	TRAIL_EVENT_EXIT,      /**< its thread or its whole process ended */
	TRAIL_EVENT_SYSCALL,   /**< follows the instruction; `text` is its first path, if any */
	TRAIL_EVENT_SYSCALL_RESULT,   /**< absent when the call never returned */
	TRAIL_EVENT_SIGNAL,	      /**< a handler starts, or the signal is fatal */
	TRAIL_EVENT_SIGNAL_RETURN,    /**< the interrupted code resumes */
	TRAIL_EVENT_MAP,	      /**< memory became executable; `text` is its file, if any */
	TRAIL_EVENT_UNMAP,	      /**< executable memory went away */
	TRAIL_EVENT_GAP,	      /**< instructions ran unrecorded; `text` may say why */
	TRAIL_EVENT_MARK,	      /**< the program left the note `text` */
	TRAIL_EVENT_EXCEPTION,	      /**< the processor took one; `text` may name it */
	TRAIL_EVENT_EXCEPTION_RETURN, /**< follows the instruction that returns from one */
	TRAIL_EVENT_ACCESS,	      /**< the next instruction read or wrote memory */
};

/** Why a processor left the path of its instructions. */
enum trail_exception_type {
	TRAIL_EXCEPTION_UNKNOWN,
	TRAIL_EXCEPTION_INTERRUPT,
	TRAIL_EXCEPTION_FAULT,
	TRAIL_EXCEPTION_CALL,  /**< to the system, a hypervisor or a monitor */
	TRAIL_EXCEPTION_ABORT, /**< a transaction was rolled back; no handler runs */
};

/** How a stream began. */
enum trail_origin {
	TRAIL_ORIGIN_UNKNOWN,
	TRAIL_ORIGIN_LAUNCH,
	TRAIL_ORIGIN_THREAD,
	TRAIL_ORIGIN_FORK, /**< or vfork: it starts with its parent's call stack */
	TRAIL_ORIGIN_ATTACH,
};

/** The privilege that code runs with. */
enum trail_privilege {
	TRAIL_PRIVILEGE_UNKNOWN,
	TRAIL_PRIVILEGE_USER,
	TRAIL_PRIVILEGE_KERNEL,
};

/** Why instructions are missing. */
enum trail_gap_reason {
	TRAIL_GAP_LOST = 1,	/**< the source or the file lost them */
	TRAIL_GAP_FILTERED,	/**< the user asked to leave them out */
	TRAIL_GAP_CODE_MISSING, /**< their bytes were not at hand */
	TRAIL_GAP_UNTRACED,	/**< the source can't follow this program */
};

/** The result of a system call that the kernel will start again after a signal. */
#define TRAIL_SYSCALL_RESTARTED (-512)

/** The most registers that an event holds. */
#define TRAIL_REGISTERS_MAX 72

/** Something that happened at a position. A stream's events at one position keep their order.
 * Across streams, `time` and then the stream's number give one global sequence.
 */
struct trail_event {
	enum trail_event_kind kind;	/**< selects the member of the union */
	struct trail_position position; /**< where it happened */
	uint64_t time;	  /**< nanoseconds into the recording; a mere counter in an untimed trail */
	const char *text; /**< may be empty; any bytes but NUL, so escape it for display */
	union {
		/** TRAIL_EVENT_START */
		struct {
			enum trail_origin origin;     /**< how */
			struct trail_position parent; /**< stream 0 if unknown */
			uint32_t parent_pid;	      /**< 0 if unknown */
		} start;
		/** TRAIL_EVENT_CONTEXT; `text` is the task's name. Zero means unknown. */
		struct {
			uint32_t pid;			/**< process */
			uint32_t tid;			/**< thread */
			enum trail_privilege privilege; /**< user or kernel */
			uint32_t cpu;			/**< the CPU's number or trace id, plus 1 */
			uint64_t address_space; /**< as the hardware names it, such as by CR3 */
			uint64_t guest;		/**< the virtual machine: its VMCS or VMID */
		} context;
		/** TRAIL_EVENT_EXEC */
		struct {
			/** It happened earlier, in history that a ring or a cut dropped. */
			bool restated;
		} exec;
		/** TRAIL_EVENT_EXIT */
		struct {
			bool process;	/**< the whole process ended, not only this thread */
			int32_t code;	/**< meaningful when `signal` is 0 */
			int32_t signal; /**< what killed it, or 0 */
		} exit;
		/** TRAIL_EVENT_SYSCALL and TRAIL_EVENT_SYSCALL_RESULT */
		struct {
			uint32_t isa;	 /**< whose Linux numbering: an enum trail_isa */
			uint32_t number; /**< which call */
			uint64_t
				arguments[6]; /**< TRAIL_EVENT_SYSCALL only; unused ones may be 0 */
			int64_t result; /**< TRAIL_EVENT_SYSCALL_RESULT only; -errno on failure */
			/** TRAIL_EVENT_SYSCALL only: a module that was left out made it, inside the
			 * gap that comes next. */
			bool in_gap;
		} syscall;
		/** TRAIL_EVENT_SIGNAL; of TRAIL_EVENT_SIGNAL_RETURN, only `pc` */
		struct {
			int32_t number;		 /**< which signal */
			int32_t code;		 /**< si_code */
			uint64_t address;	 /**< the faulting address, for a fault */
			uint64_t pc;		 /**< the instruction that was next, or resumes */
			uint64_t handler;	 /**< 0 if the signal is fatal */
			uint32_t register_count; /**< may be 0 */
			/** In GDB's order for the ISA. For x86-64: rax, rbx, rcx, rdx, rsi, rdi,
			 * rbp, rsp, r8 to r15, rip, eflags. */
			const uint64_t *registers;
		} signal;
		/** TRAIL_EVENT_EXCEPTION; of TRAIL_EVENT_EXCEPTION_RETURN, only `pc` */
		struct {
			enum trail_exception_type type; /**< why */
			uint32_t number;  /**< the ISA's own, such as a vector; 0 if unknown */
			uint64_t pc;	  /**< the instruction that was next, or resumes; or 0 */
			uint64_t handler; /**< 0 if the handler's instructions are not recorded */
			uint64_t address; /**< the faulting address, if known */
		} exception;
		/** TRAIL_EVENT_ACCESS */
		struct {
			uint64_t address;  /**< virtual */
			uint64_t value[2]; /**< as a number; the second is its high half */
			uint32_t size;	   /**< in bytes: 1, 2, 4, 8 or 16 */
			bool is_write;	   /**< or else a read */
		} access;
		/** TRAIL_EVENT_MAP and TRAIL_EVENT_UNMAP */
		struct {
			uint64_t address; /**< first byte */
			uint64_t size;	  /**< in bytes */
			uint64_t offset;  /**< in the module's file */
			uint32_t module;  /**< 0 if none */
		} map;
		/** TRAIL_EVENT_GAP */
		struct {
			enum trail_gap_reason reason; /**< why */
			/** Not 0 if it stands only for code in modules that were left out, so that
			 * no instruction of the others is missing. The format's page gives the
			 * bits. */
			uint32_t passage;
			/** It is stored in the flow, so `time` is only a lower bound. */
			bool in_flow;
		} gap;
	};
};

#endif
