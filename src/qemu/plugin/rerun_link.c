#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "qemu/plugin/rerun.h"
#include "trail/lock.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int peer = -1;
static uint8_t waiting[1 << 16];
static size_t waiting_size;

void rerun_link_open(int descriptor)
{
	peer = descriptor;
	fcntl(peer, F_SETFD, FD_CLOEXEC);
}

void rerun_link_close(void)
{
	if (peer >= 0)
		close(peer);
	peer = -1;
}

static void send_waiting(void)
{
	for (size_t done = 0; peer >= 0 && done < waiting_size;) {
		ssize_t sent = send(peer, waiting + done, waiting_size - done, MSG_NOSIGNAL);
		if (sent < 0 && errno != EINTR)
			break;
		done += sent < 0 ? 0 : (size_t)sent;
	}
	waiting_size = 0;
}

void rerun_send(uint32_t kind, uint64_t address, uint64_t number, const void *tail, size_t size)
{
	struct rerun_note note = {kind, (uint32_t)size, address, number};
	HOLD_LOCK(&lock);
	if (waiting_size + sizeof(note) + size > sizeof(waiting))
		send_waiting();
	memcpy(waiting + waiting_size, &note, sizeof(note));
	if (size)
		memcpy(waiting + waiting_size + sizeof(note), tail, size);
	waiting_size += sizeof(note) + size;
}

void rerun_flush(void)
{
	HOLD_LOCK(&lock);
	send_waiting();
}

bool rerun_receive(struct rerun_order *out)
{
	rerun_flush();
	return TEMP_FAILURE_RETRY(recv(peer, out, sizeof(*out), MSG_WAITALL)) == sizeof(*out);
}

void rerun_fail(const char *why)
{
	rerun_send(RERUN_FAILED, 0, 0, why, strlen(why) + 1);
	rerun_flush();
	_exit(1);
}

void *rerun_need(const char *name)
{
	void *symbol = dlsym(RTLD_DEFAULT, name);
	if (!symbol)
		rerun_fail("it does not export its own functions");
	return symbol;
}
