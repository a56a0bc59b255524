/* Arm's CoreSight instruction trace, through OpenCSD: ETMv3, PTM, ETMv4 and ETE. */
#ifndef HARDWARE_CORESIGHT_H
#define HARDWARE_CORESIGHT_H

#include "hardware/coming_exec.h"
#include "hardware/resumption.h"

/* A trace id has 7 bits, and those from here on are reserved. */
#define CORESIGHT_IDS 0x70u
#define CORESIGHT_FRAME_SIZE 16u

enum coresight_protocol {
	CORESIGHT_ETM3,
	CORESIGHT_PTM,
	CORESIGHT_ETM4,
	CORESIGHT_ETE,
};

enum coresight_architecture {
	CORESIGHT_V7,
	CORESIGHT_V8,
	CORESIGHT_V8_3,
	CORESIGHT_LATEST,
};

/* What a trace unit's registers held, and the core that it traced. */
struct coresight_unit {
	enum coresight_protocol protocol;
	enum coresight_architecture architecture;
	char profile; /* A, R or M */
	uint32_t trace_id;
	uint32_t control;  /* ETMCR or TRCCONFIGR */
	uint32_t ids[14];  /* TRCIDR0 to 13; before ETMv4, the first is ETMIDR */
	uint32_t features; /* ETMCCER or TRCDEVARCH */
};

/* The identifiers in the trace. One that is not traced is absent. */
struct coresight_context {
	bool has_id;
	bool has_vmid;
	uint32_t id;
	uint32_t vmid;
};

struct coresight_setup {
	struct builder *builder;
	struct resumptions *resumptions; /* shared by a trail's streams */
	uint32_t stream;
	bool uses_timestamps; /* as the trail's times */
	/* Changes `*task` to whoever has that context. */
	void (*identify)(void *owner, struct coresight_context context, struct task *task);
	void *owner;
};

/* Decodes one unit's trace into one stream. */
struct coresight;

/* Fails, saying what to install, if OpenCSD is missing. */
struct trail_error *coresight_create(const struct coresight_unit *unit,
				     const struct coresight_setup *setup, struct coresight **out);

/* Accepts NULL. */
void coresight_destroy(struct coresight *source);

struct track *coresight_track(const struct coresight *source);

/* Says who runs until the trace says otherwise, and the time that selects its mappings. */
void coresight_enter(struct coresight *source, const struct task *task, uint64_t time);

/* Both last until it stops. The second makes a gap before the next instruction, whoever's it is. */
void coresight_expect_exec(struct coresight *source, struct coming_exec *exec);
void coresight_lack_start(struct coresight *source, const char *why);

/* The unit's own bytes, with no frames around them. Damage becomes a gap. */
struct trail_error *coresight_feed(struct coresight *source, const uint8_t *bytes, size_t size);

/* Decodes what is held back, and expects the next bytes to start afresh. Unless `loss` is NULL, it
 * says why trace is missing here. */
struct trail_error *coresight_stop(struct coresight *source, const char *loss);

#endif
