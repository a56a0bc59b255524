/** @file
 * Errors. A function that can fail returns an error, or NULL on success. Its
 * results come last, and stay untouched on failure.
 */
#ifndef BACKTRAIL_ERROR_H
#define BACKTRAIL_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

/** What kind of thing went wrong. Later releases may add values. */
enum trail_error_code {
	TRAIL_ERROR_MEMORY = 1,	 /**< out of memory */
	TRAIL_ERROR_SYSTEM,	 /**< the system refused: a missing file, a full disk */
	TRAIL_ERROR_ARGUMENT,	 /**< the request makes no sense */
	TRAIL_ERROR_FOREIGN,	 /**< the file is not a trail */
	TRAIL_ERROR_UNSUPPORTED, /**< it needs a newer release, or something the trail lacks */
	TRAIL_ERROR_CORRUPT,	 /**< the part that was asked for is damaged */
	TRAIL_ERROR_RANGE,	 /**< that stream or position was not recorded */
	TRAIL_ERROR_DIVERGED,	 /**< a replay did not do what was recorded */
	TRAIL_ERROR_CANCELLED,	 /**< the caller asked to stop */
};

/** An error, owned by whoever receives it. */
struct trail_error;

/** The error's kind. */
enum trail_error_code trail_error_code(const struct trail_error *error);

/** One line that names the cause. It lives as long as the error. */
const char *trail_error_message(const struct trail_error *error);

/** Frees the error. Accepts NULL. */
void trail_error_destroy(struct trail_error *error);

#ifdef __cplusplus
}
#endif

#endif
