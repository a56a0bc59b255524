/* The ioctl requests that are known. A request's own direction and size are believed only where
 * a row says ENCODED, since many requests misstate them, or follow pointers. */
#include <asm/ioctls.h>
#include <asm/sockios.h>
#include <asm/termbits.h>
#include <linux/errno.h>
#include <linux/ethtool.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/kd.h>
#include <linux/perf_event.h>
#include <linux/random.h>
#include <linux/seccomp.h>
#include <linux/serial.h>
#include <linux/sockios.h>
#include <linux/vt.h>

#include "isa/syscall_table.h"

#define GETS(request, size) CASE(request, WRITES(FIXED(2, size)))
#define GETS_ENCODED(request) CASE(request, WRITES(ENCODED))

/* SIOCGIFCONF. Without a buffer it only measures. */
static void report_interfaces(const struct syscall_note *note, int64_t result,
			      const struct syscall_memory *memory)
{
	if (!syscall_got_to_write(result))
		return;
	uint64_t list = note->arguments[2];
	syscall_wrote_mapped(memory, syscall_peek(memory, list + 8, 8),
			     syscall_peek(memory, list, 4));
	syscall_wrote_mapped(memory, list, 4);
}

static const struct syscall_code syscall_code_interfaces = {NULL, report_interfaces};

/* The header is written back whatever happened. With no room for extents it only counts. */
static void report_extents(const struct syscall_note *note, int64_t result,
			   const struct syscall_memory *memory)
{
	struct fiemap map;
	if (result == -ENOTTY || result == -EBADF || result == -EOPNOTSUPP ||
	    !memory->read(&map, note->arguments[2], sizeof(map)))
		return;
	uint64_t count = map.fm_extent_count;
	if (result != -EFAULT)
		count = syscall_least(count, map.fm_mapped_extents);
	syscall_wrote_mapped(memory, note->arguments[2],
			     sizeof(map) + count * sizeof(struct fiemap_extent));
}

static const struct syscall_code syscall_code_extents = {NULL, report_extents};

static void report_dedupe(const struct syscall_note *note, int64_t result,
			  const struct syscall_memory *memory)
{
	struct file_dedupe_range range;
	if (syscall_got_to_write(result) && memory->read(&range, note->arguments[2], sizeof(range)))
		syscall_wrote_mapped(memory, note->arguments[2],
				     sizeof(range) + range.dest_count * sizeof(range.info[0]));
}

static const struct syscall_code syscall_code_dedupe = {NULL, report_dedupe};

/* SIOCETHTOOL's own command is behind the pointer in its ifreq. */
static bool prepare_ethtool(struct syscall_note *note, const struct syscall_memory *memory)
{
	note->saved[0] = syscall_peek(memory, note->arguments[2] + 16, 8);
	switch (syscall_peek(memory, note->saved[0], 4)) {
	case ETHTOOL_GSET:
		note->saved[1] = sizeof(struct ethtool_cmd);
		return true;
	case ETHTOOL_GDRVINFO:
		note->saved[1] = sizeof(struct ethtool_drvinfo);
		return true;
	case ETHTOOL_GLINK:
		note->saved[1] = sizeof(struct ethtool_value);
		return true;
	case ETHTOOL_GET_TS_INFO:
		note->saved[1] = sizeof(struct ethtool_ts_info);
		return true;
	default:
		return false;
	}
}

static void report_ethtool(const struct syscall_note *note, int64_t result,
			   const struct syscall_memory *memory)
{
	if (!syscall_got_to_write(result))
		return;
	syscall_wrote_mapped(memory, note->saved[0], note->saved[1]);
	syscall_wrote_mapped(memory, note->arguments[2], SIZE_IFREQ);
}

static const struct syscall_code syscall_code_ethtool = {prepare_ethtool, report_ethtool};

#define READS(type, number) _IOC(_IOC_READ, type, number, 0)
#define UPDATES(type, number) _IOC(_IOC_READ | _IOC_WRITE, type, number, 0)

/* Families of flat structures, whose size may vary. */
static const struct syscall_case any_size_cases[] = {
	CASES(READS('E', 0x01), READS('E', 0x7f), WRITES(ENCODED)), /* evdev */
	CASES(READS('j', 0x01), READS('j', 0x13), WRITES(ENCODED)), /* joysticks */
	CASE(READS(0xb7, 5), WRITES(ENCODED)),			    /* NS_GET_MNTNS_ID */
	CASES(READS(0xb7, 10), READS(0xb7, 13), WRITES(ENCODED)), /* NS_MNT_GET_INFO to NS_GET_ID */
	CASE(UPDATES(0xff, 11), WRITES(ENCODED)),		  /* PIDFD_GET_INFO */
};
static CHOICE(any_size, 1, ~(uint32_t)IOCSIZE_MASK);

static const struct syscall_case ioctl_cases[] = {
	/* Terminals. A change from the background stops the caller, and some wait for output. */
	GETS(TCGETS, sizeof(struct termios)),
	GETS(FIONREAD, 4),
	CASE(FIONBIO),
	CASES(FIONCLEX, FIOASYNC),
	GETS(TIOCGWINSZ, 8),
	GETS(TIOCGPGRP, 4),
	GETS(TCGETA, 18),
	GETS(TIOCOUTQ, 4),
	GETS(TIOCMGET, 4),
	GETS(TIOCGSOFTCAR, 4),
	GETS(TIOCGSERIAL, sizeof(struct serial_struct)),
	GETS(TIOCGETD, 4),
	GETS(TIOCGSID, 4),
	GETS(TIOCGLCKTRMIOS, sizeof(struct termios)),
	GETS(TIOCSERGETLSR, 4),
	GETS(TIOCGICOUNT, sizeof(struct serial_icounter_struct)),
	GETS(TIOCGRS485, sizeof(struct serial_rs485)),
	GETS(TIOCSRS485, sizeof(struct serial_rs485)),
	CASE(TIOCLINUX, UNKNOWABLE),
	CASES(TCSETS, TIOCCBRK, BLOCKS),
	GETS_ENCODED(TCGETS2),
	CASES(TCSETS2, TCSETSF2, BLOCKS),
	GETS_ENCODED(TIOCGPTN),
	GETS_ENCODED(TIOCGDEV),
	GETS_ENCODED(TIOCGPKT),
	GETS_ENCODED(TIOCGPTLCK),
	GETS_ENCODED(TIOCGEXCL),
	CASE(TIOCSPTLCK),
	CASE(TIOCSIG),
	CASE(TIOCGPTPEER),
	CASE(TIOCVHANGUP, BLOCKS),
	CASE(TIOCSLCKTRMIOS),
	CASE(TIOCMIWAIT, BLOCKS),

	/* The console */
	GETS(KDGKBTYPE, 1),
	GETS(KDGETLED, 1),
	GETS(KDGKBLED, 1),
	GETS(KDGETMODE, 4),
	GETS(KDGKBMODE, 4),
	GETS(VT_OPENQRY, 4),
	GETS(VT_GETMODE, sizeof(struct vt_mode)),
	GETS(VT_GETSTATE, sizeof(struct vt_stat)),

	/* Files */
	GETS(FIOQSIZE, 8),
	GETS(FIBMAP, 4),
	GETS(FIGETBSZ, 4),
	GETS(FS_IOC_GETFLAGS, 4), /* an int, though the request says long */
	GETS_ENCODED(FS_IOC_GETVERSION),
	GETS_ENCODED(FS_IOC_FSGETXATTR),
	GETS_ENCODED(FS_IOC_GETFSLABEL),
	GETS_ENCODED(_IOC(_IOC_READ, 0x15, 0, 17) /* FS_IOC_GETFSUUID */),
	GETS_ENCODED(_IOC(_IOC_READ, 0x15, 1, 129) /* FS_IOC_GETFSSYSFSPATH */),
	CASE(FS_IOC_SETFLAGS),
	CASE(FS_IOC_SETVERSION),
	CASE(FS_IOC_FSSETXATTR),
	CASE(FS_IOC_SETFSLABEL),
	CASE(FS_IOC_FIEMAP, BLOCKS, CODE(extents)),
	CASE(FICLONE, BLOCKS),
	CASE(FICLONERANGE, BLOCKS),
	CASE(FIDEDUPERANGE, BLOCKS, CODE(dedupe)),
	CASES(FIFREEZE, FITHAW, BLOCKS),
	CASE(FITRIM, BLOCKS, WRITES(ENCODED)),

	/* Block devices */
	GETS(BLKROGET, 4),
	GETS(BLKGETSIZE, 8),
	GETS(BLKRAGET, 8),
	GETS(BLKFRAGET, 8),
	GETS(BLKSECTGET, 2),
	GETS(BLKSSZGET, 4),
	GETS(BLKBSZGET, 4), /* an int, though the request says size_t */
	GETS(BLKGETSIZE64, 8),
	GETS(_IOR(0x12, 128, uint64_t) /* BLKGETDISKSEQ */, 8),
	CASES(BLKIOMIN, BLKDISCARDZEROES, WRITES(FIXED(2, 4))),
	GETS(BLKROTATIONAL, 2),
	CASES(BLKROSET, BLKSECTSET, BLOCKS),
	CASE(BLKBSZSET),
	CASE(BLKDISCARD, BLOCKS),
	CASE(BLKSECDISCARD, BLOCKS),
	CASE(BLKZEROOUT, BLOCKS),

	/* Sockets and interfaces */
	CASE(FIOSETOWN),
	CASE(SIOCSPGRP),
	CASES(FIOGETOWN, SIOCATMARK, WRITES(FIXED(2, 4))),
	CASES(SIOCGSTAMP_OLD, SIOCGSTAMPNS_OLD, WRITES(FIXED(2, SIZE_TIME))),
	CASES(SIOCGSTAMP_NEW, SIOCGSTAMPNS_NEW, WRITES(ENCODED)),
	GETS(SIOCOUTQNSD, 4),
	CASE(SIOCGSKNS),
	CASE(SIOCGIFCONF, CODE(interfaces)),
	CASE(SIOCETHTOOL, CODE(ethtool)),
	GETS(SIOCGIFNAME, SIZE_IFREQ),
	GETS(SIOCGIFFLAGS, SIZE_IFREQ),
	GETS(SIOCGIFADDR, SIZE_IFREQ),
	GETS(SIOCGIFDSTADDR, SIZE_IFREQ),
	GETS(SIOCGIFBRDADDR, SIZE_IFREQ),
	GETS(SIOCGIFNETMASK, SIZE_IFREQ),
	GETS(SIOCGIFMETRIC, SIZE_IFREQ),
	GETS(SIOCGIFMTU, SIZE_IFREQ),
	GETS(SIOCGIFHWADDR, SIZE_IFREQ),
	GETS(SIOCGIFINDEX, SIZE_IFREQ),
	GETS(SIOCGIFPFLAGS, SIZE_IFREQ),
	GETS(SIOCGIFTXQLEN, SIZE_IFREQ),
	GETS(SIOCGIFMAP, SIZE_IFREQ),
	GETS(SIOCSIFNAME, SIZE_IFREQ),
	GETS(SIOCGARP, 68),
	CASES(SIOCADDRT, SIOCDELRT),
	CASES(SIOCSIFLINK, SIOCSIFHWBROADCAST),
	CASE(SIOCSIFTXQLEN),
	CASES(SIOCDARP, SIOCSARP),
	GETS(0x8b01 /* SIOCGIWNAME */, 32),

	/* TUN devices. The first is marked as only reading, and the second as an int. */
	GETS(_IOW('T', 202, int) /* TUNSETIFF */, SIZE_IFREQ),
	GETS(_IOR('T', 210, int) /* TUNGETIFF */, SIZE_IFREQ),
	GETS_ENCODED(_IOR('T', 207, int) /* TUNGETFEATURES */),
	CASES(_IOW('T', 203, int) /* TUNSETPERSIST */, _IOW('T', 208, int) /* TUNSETOFFLOAD */),

	/* Other descriptors */
	GETS_ENCODED(RNDGETENTCNT),
	CASES(PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_SET_OUTPUT),
	CASE(PERF_EVENT_IOC_PERIOD),
	CASE(PERF_EVENT_IOC_SET_FILTER),
	CASES(PERF_EVENT_IOC_SET_BPF, PERF_EVENT_IOC_PAUSE_OUTPUT),
	GETS_ENCODED(PERF_EVENT_IOC_ID),
	CASE(SECCOMP_IOCTL_NOTIF_RECV, BLOCKS, WRITES(ENCODED)),
	CASE(SECCOMP_IOCTL_NOTIF_SEND),
	CASE(SECCOMP_IOCTL_NOTIF_ID_VALID),
	CASE(SECCOMP_IOCTL_NOTIF_ADDFD, BLOCKS),
	CASE(_IOW('T', 0, uint64_t) /* TFD_IOC_SET_TICKS */),
	CASE(_IOW(0x8a, 1, uint64_t) /* EPIOCSPARAMS */),
	GETS_ENCODED(_IOR(0x8a, 2, uint64_t) /* EPIOCGPARAMS */),
	CASES(_IO(0xb7, 1) /* NS_GET_USERNS */, _IO(0xb7, 3) /* NS_GET_NSTYPE */),
	GETS(_IO(0xb7, 4) /* NS_GET_OWNER_UID */, 4),
	CASES(_IO(0xff, 1), _IO(0xff, 10)), /* a pidfd's namespaces */

	OTHERWISE(CHOOSE(any_size)),
};
CHOICE(ioctl, 1, UINT32_MAX);
