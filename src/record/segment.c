#include "record/segment.h"

#include <errno.h>
#include <pthread.h>
#include <sys/shm.h>
#include <unistd.h>

#include "engine/bell.h"

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(((struct channel *)0)->recorder_alive), "size");

static struct shmid_ds status_of(int number)
{
	struct shmid_ds status = {0};
	shmctl(number, IPC_STAT, &status);
	return status;
}

struct trail_error *segment_share(size_t size, int *number, void **out)
{
	int made = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
	if (made < 0)
		return error_system(errno, "can't get System V shared memory; each thread needs "
					   "a segment (see the sysctl kernel.shmmni)");
	void *memory = shmat(made, NULL, 0);
	int failure = (intptr_t)memory == -1 ? errno : 0;
	/* Linux lets a removed segment be attached for as long as anyone has it. */
	shmctl(made, IPC_RMID, NULL);
	if (failure)
		return error_system(failure, "can't attach shared memory");
	*number = made;
	*out = memory;
	return NULL;
}

void segment_give(int number, uid_t owner)
{
	if (owner == geteuid())
		return;
	struct shmid_ds status = status_of(number);
	status.shm_perm.uid = owner;
	shmctl(number, IPC_SET, &status);
}

struct trail_error *segment_create(uint64_t identity, uid_t owner, struct segment *out)
{
	int number = 0;
	void *memory = NULL;
	struct trail_error *err = segment_share(CHANNEL_BYTES, &number, &memory);
	if (!memory)
		return err;
	segment_give(number, owner);

	struct channel *channel = memory;
	channel->identity = identity;
	channel->version = PROTOCOL_VERSION;
	*out = (struct segment){channel, number};
	return NULL;
}

void segment_destroy(struct segment *segment)
{
	shmdt(segment->channel);
}

void segment_hold(struct segment *segment)
{
	pthread_mutex_t *mutex = (pthread_mutex_t *)&segment->channel->recorder_alive;
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
	pthread_mutex_lock(mutex);
}

/* Unlocking would follow list pointers that the program can overwrite, so the kernel is told to
 * forget the thread's list instead. */
void segment_let_go(struct segment *segment)
{
	SHARED_STORE(segment->channel->dismissed, 1);
	bell_ring(&segment->channel->runtime_bell);
	bell_ring(&segment->channel->code_bell);
	SYS(set_robust_list, NULL, sizeof(struct robust_list_head));
}

bool segment_is_shared(const struct segment *segment)
{
	return status_of(segment->number).shm_nattch > 1;
}

pid_t segment_last_user(const struct segment *segment)
{
	return status_of(segment->number).shm_lpid;
}
