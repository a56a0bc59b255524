/* What messages and socket options write. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "isa/syscall_table.h"

/* struct mmsghdr, or without `received` struct msghdr. */
struct message {
	uint64_t name;
	uint32_t name_size;
	uint64_t vector, vector_count;
	uint64_t control, control_size;
	uint32_t flags;
	_Alignas(8) uint32_t received;
};

#define HEADER_SIZE offsetof(struct message, received)

/* Keeps the room for the sender's name: of several messages, the largest. */
static bool prepare_messages(struct syscall_note *note, uint64_t count,
			     const struct syscall_memory *memory)
{
	note->saved[0] = 0;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t at = note->arguments[1] + i * sizeof(struct message);
		struct message message;
		if (!memory->read(&message, at, HEADER_SIZE))
			break;
		if (message.name && message.name_size > note->saved[0])
			note->saved[0] = message.name_size;
		if (!syscall_vector_survives(memory, message.vector, message.vector_count, at,
					     HEADER_SIZE))
			return false;
	}
	return true;
}

static void report_message(const struct syscall_note *note, uint64_t at, int64_t result,
			   const struct syscall_memory *memory)
{
	struct message message;
	if (!memory->read(&message, at, HEADER_SIZE))
		return;
	syscall_wrote_vector(memory, message.vector, message.vector_count, result);
	if (message.name) {
		syscall_wrote_mapped(memory, message.name,
				     syscall_least(message.name_size, note->saved[0]));
		syscall_wrote_mapped(memory, at + offsetof(struct message, name_size), 4);
	}
	syscall_wrote_mapped(memory, message.control, message.control_size);
	syscall_wrote_mapped(memory, at + offsetof(struct message, control_size), 8 + 4);
}

static bool prepare_recvmsg(struct syscall_note *note, const struct syscall_memory *memory)
{
	return prepare_messages(note, 1, memory);
}

static void report_recvmsg(const struct syscall_note *note, int64_t result,
			   const struct syscall_memory *memory)
{
	if (syscall_got_to_write(result))
		report_message(note, note->arguments[1], result, memory);
}

const struct syscall_code syscall_code_recvmsg = {prepare_recvmsg, report_recvmsg};

static bool prepare_recvmmsg(struct syscall_note *note, const struct syscall_memory *memory)
{
	return prepare_messages(note, (uint32_t)note->arguments[2], memory);
}

static void report_recvmmsg(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory)
{
	uint64_t at = note->arguments[1];
	if (result == -EFAULT)
		report_message(note, at, result, memory);
	for (int64_t i = 0; i < result; i++, at += sizeof(struct message)) {
		report_message(note, at, (int64_t)syscall_peek(memory, at + HEADER_SIZE, 4),
			       memory);
		syscall_wrote_mapped(memory, at + HEADER_SIZE, 4);
	}
	/* A fault in the next message is kept for the next call. */
	struct message next;
	if (result > 0 && result < (uint32_t)note->arguments[2] &&
	    memory->read(&next, at, HEADER_SIZE))
		syscall_wrote_vector(memory, next.vector, next.vector_count, 0);
}

const struct syscall_code syscall_code_recvmmsg = {prepare_recvmmsg, report_recvmmsg};

static void report_sendmmsg(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory)
{
	uint64_t at = note->arguments[1];
	for (int64_t i = 0; i < result; i++, at += sizeof(struct message))
		syscall_wrote_mapped(memory, at + HEADER_SIZE, 4);
}

const struct syscall_code syscall_code_sendmmsg = {NULL, report_sendmmsg};

static bool prepare_option(struct syscall_note *note, const struct syscall_memory *memory)
{
	note->saved[0] = syscall_peek(memory, note->arguments[4], 4);
	return true;
}

/* Some options fail, and still say how much room they need. */
static void report_length(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	if (result >= 0 || syscall_peek(memory, note->arguments[4], 4) != note->saved[0])
		syscall_wrote_mapped(memory, note->arguments[4], 4);
}

static void report_option_items(const struct syscall_note *note, int64_t result, uint64_t size,
				const struct syscall_memory *memory)
{
	uint64_t count = syscall_least(note->saved[0], syscall_peek(memory, note->arguments[4], 4));
	if (syscall_got_to_write(result))
		syscall_wrote_mapped(memory, note->arguments[3], count * size);
	report_length(note, result, memory);
}

static void report_option(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	report_option_items(note, result, 1, memory);
}

const struct syscall_code syscall_code_option = {prepare_option, report_option};

/* A filter's length counts instructions. */
static void report_option_filter(const struct syscall_note *note, int64_t result,
				 const struct syscall_memory *memory)
{
	report_option_items(note, result, 8, memory);
}

const struct syscall_code syscall_code_option_filter = {prepare_option, report_option_filter};

/* For protocols such as SCTP, whose lengths can be less than what they wrote. */
static void report_option_whole(const struct syscall_note *note, int64_t result,
				const struct syscall_memory *memory)
{
	if ((int32_t)note->saved[0] > 0)
		syscall_wrote_mapped(memory, note->arguments[3], note->saved[0]);
	report_length(note, result, memory);
}

const struct syscall_code syscall_code_option_whole = {prepare_option, report_option_whole};

static const struct syscall_case socket_option_cases[] = {
	CASE(26 /* SO_GET_FILTER */, CODE(option_filter)),
	OTHERWISE(CODE(option)),
};
static CHOICE(socket_option, 2, UINT32_MAX);

/* The unknowable options follow pointers or map pages, and source filters trust their own count
 * over the length. */
static const struct syscall_case ip_option_cases[] = {
	CASE(IP_MSFILTER, UNKNOWABLE),
	CASE(MCAST_MSFILTER, UNKNOWABLE),
	CASES(128 /* EBT_SO_GET_INFO */, 131 /* EBT_SO_GET_INIT_ENTRIES */, UNKNOWABLE),
	OTHERWISE(CODE(option)),
};
static CHOICE(ip_option, 2, UINT32_MAX);

static const struct syscall_case tcp_option_cases[] = {
	CASE(35 /* TCP_ZEROCOPY_RECEIVE */, UNKNOWABLE),
	CASE(41 /* TCP_AO_GET_KEYS */, UNKNOWABLE),
	OTHERWISE(CODE(option)),
};
static CHOICE(tcp_option, 2, UINT32_MAX);

static const struct syscall_case mptcp_option_cases[] = {
	CASES(1 /* MPTCP_INFO */, 3 /* MPTCP_SUBFLOW_ADDRS */, CODE(option_whole)),
};
static CHOICE(mptcp_option, 2, UINT32_MAX);

static const struct syscall_case getsockopt_cases[] = {
	CASE(SOL_SOCKET, CHOOSE(socket_option)), CASE(IPPROTO_IP, CHOOSE(ip_option)),
	CASE(IPPROTO_IPV6, CHOOSE(ip_option)),	 CASE(IPPROTO_TCP, CHOOSE(tcp_option)),
	CASE(IPPROTO_UDP, CODE(option)),	 CASE(284 /* SOL_MPTCP */, CHOOSE(mptcp_option)),
	OTHERWISE(CODE(option_whole)),
};
CHOICE(getsockopt, 1, UINT32_MAX);

/* Replacing a firewall table returns its old counters through a pointer. */
static const struct syscall_case set_ip_option_cases[] = {
	CASE(64 /* IPT_SO_SET_REPLACE */, UNKNOWABLE),
	CASE(96 /* ARPT_SO_SET_REPLACE */, UNKNOWABLE),
	CASE(128 /* EBT_SO_SET_ENTRIES */, UNKNOWABLE),
	OTHERWISE(),
};
static CHOICE(set_ip_option, 2, UINT32_MAX);

static const struct syscall_case setsockopt_cases[] = {
	CASE(IPPROTO_IP, CHOOSE(set_ip_option)),
	CASE(IPPROTO_IPV6, CHOOSE(set_ip_option)),
	OTHERWISE(),
};
CHOICE(setsockopt, 1, UINT32_MAX);
