#include "cli/match_view.h"

#include "base/cleanup.h"
#include "cli/crash_view.h"
#include "cli/event_view.h"
#include "cli/place_view.h"
#include "cli/terminal.h"
#include "trail/threads.h"

#define FRAMES_SHOWN 12

static const char *const feature_names[] = {"edge", "sequence", "module"};

static bool is_one_object(const struct match_view *view)
{
	return view->reader->json && !view->reader->follows && !view->is_quiet;
}

void match_view_start(struct match_view *view, const char *key)
{
	view->json = (struct json_writer){.out = stdout, .is_one_line = view->reader->follows};
	if (!is_one_object(view))
		return;
	json_open_object(&view->json, NULL);
	json_put_string(&view->json, "trail", view->reader->path);
	json_open_array(&view->json, key);
}

static void start_item(struct match_view *view, struct trail_position at)
{
	at = trail_position_on_cpu(view->reader->trail, at);
	if (view->reader->json) {
		json_open_object(&view->json, NULL);
		json_put_position(&view->json, "position", at);
		return;
	}
	progress_erase();
	if (view->names_trail)
		print_styled(stdout, STYLE_PLAIN, "%s  ", view->reader->path);
	print_styled(stdout, STYLE_POSITION, "%s  ", format_position(at).text);
}

static struct trail_error *finish_item(struct match_view *view, struct trail_position at)
{
	const struct reader *reader = view->reader;
	struct call_stack stack = {0};
	struct trail_error *error = NULL;
	if (view->shows_stacks && !view->stacks)
		error = stacks_create(reader->trail, reader->symbols, NULL, &view->stacks);
	if (view->shows_stacks && !error)
		error = stacks_at(view->stacks, at, &stack);
	if (reader->json) {
		if (stack.depth)
			crash_put_stack(&view->json, reader->symbols, &stack);
		json_close_object(&view->json);
	} else {
		print_newline(stdout);
		if (stack.depth)
			crash_print_stack(stdout, reader->symbols, &stack, FRAMES_SHOWN);
	}
	call_stack_release(&stack);
	return error;
}

static void show_place(struct match_view *view, const char *key, struct stack_place place)
{
	if (!place.module && !place.address)
		return;
	if (view->reader->json) {
		json_open_object(&view->json, key);
		place_put(&view->json, view->reader->symbols, place);
		json_close_object(&view->json);
	} else {
		print_styled(stdout, STYLE_FAINT, "  %s ", key);
		place_print(view->reader->symbols, place);
	}
}

static const char *name_of(const struct match_view *view, const struct act *act)
{
	return act->kind == ACT_CALL
		       ? symbols_function_by_id(view->reader->symbols, act->to_function)->name
		       : act->name;
}

static void put_match(struct match_view *view, const struct rule_match *match)
{
	struct json_writer *json = &view->json;
	const struct act *act = match->last;
	json_put_string(json, "rule", match->rule->name);
	json_put_string(json, "description", match->rule->description);
	json_put_position(json, "start", trail_position_on_cpu(view->reader->trail, match->start));
	json_put_string(json, "kind", act_kind_name(act->kind));
	json_put_string(json, "name", name_of(view, act));
	json_open_array(json, "flags");
	for (unsigned bit = 0; act_flag_name(bit); bit++)
		if (act->flags >> bit & 1)
			json_put_string(json, NULL, act_flag_name(bit));
	json_close_array(json);
	if (act->event) {
		json_open_object(json, "event");
		event_put(json, act->event, NULL);
		json_close_object(json);
	}
}

static void print_match(struct match_view *view, const struct rule_match *match)
{
	const struct act *act = match->last;
	print_styled(stdout, STYLE_BAD, "%s  ", match->rule->name);
	if (act->event)
		event_print(stdout, act->event, NULL);
	else
		print_styled(stdout, STYLE_EVENT, "%s%s%s", act_kind_name(act->kind),
			     name_of(view, act) ? " " : "", name_of(view, act) ?: "");
	for (unsigned bit = 0; act_flag_name(bit); bit++)
		if (act->flags >> bit & 1)
			print_styled(stdout, STYLE_EVENT, " %s", act_flag_name(bit));
	if (match->start.index != act->position.index)
		print_styled(
			stdout, STYLE_FAINT, "  since %s",
			format_position(trail_position_on_cpu(view->reader->trail, match->start))
				.text);
}

struct trail_error *match_view_match(struct match_view *view, const struct rule_match *match)
{
	const struct act *act = match->last;
	if (view->is_quiet)
		return NULL;
	start_item(view, act->position);
	(view->reader->json ? put_match : print_match)(view, match);
	show_place(view, "from", act->from);
	if (act->kind != ACT_CALL)
		show_place(view, "to", act->to);
	struct pair key = {match->rule->first_state, 0};
	if (!view->reader->json && match->rule->description &&
	    !pair_map_get(&view->described, key)) {
		print_styled(stdout, STYLE_FAINT, "  (%s)", match->rule->description);
		(void)pair_map_add(&view->described, key, 1);
	}
	return finish_item(view, act->position);
}

struct trail_error *match_view_feature(struct match_view *view, const struct feature *feature)
{
	if (view->is_quiet)
		return NULL;
	start_item(view, feature->position);
	if (view->reader->json) {
		json_put_string(&view->json, "kind", feature_names[feature->kind]);
		json_put_string(&view->json, "name", feature->callee);
	} else {
		print_styled(stdout, STYLE_BAD, "new %s", feature_names[feature->kind]);
		if (feature->callee)
			print_styled(stdout, STYLE_FUNCTION, "  calls %s", feature->callee);
		if (feature->kind == FEATURE_MODULE)
			print_styled(
				stdout, STYLE_PLAIN, "  %s",
				symbols_module_name(view->reader->symbols, feature->from.module));
	}
	show_place(view, "from", feature->from);
	show_place(view, "to", feature->to);
	return finish_item(view, feature->position);
}

void match_view_let_go(struct match_view *view)
{
	stacks_destroy(TAKE(view->stacks));
}

static void put_score(struct json_writer *json, const struct match_score *score)
{
	json_put_unsigned(json, "score", score->total);
	json_put_unsigned(json, "tolerance", score->tolerance);
	json_put_bool(json, "alarm", score->total > score->tolerance);
	for (int kind = 0; kind < FEATURE_KINDS; kind++) {
		json_open_object(json, feature_names[kind]);
		json_put_unsigned(json, "seen", score->seen[kind]);
		json_put_unsigned(json, "new", score->fresh[kind]);
		json_close_object(json);
	}
}

static void print_score(const char *path, const struct match_score *score)
{
	bool is_alarm = score->total > score->tolerance;
	print_styled(stdout, is_alarm ? STYLE_BAD : STYLE_GOOD, "%s is %s", path,
		     is_alarm ? "unusual" : "normal");
	print_styled(stdout, STYLE_PLAIN, ": it scores %s, and the tolerance is %s. New are",
		     format_count(score->total).text, format_count(score->tolerance).text);
	for (int kind = 0; kind < FEATURE_KINDS; kind++)
		print_styled(stdout, STYLE_PLAIN, " %s of %s %s%s%s",
			     format_count(score->fresh[kind]).text,
			     format_count(score->seen[kind]).text, feature_names[kind],
			     format_plural(score->seen[kind]),
			     kind + 1 < FEATURE_KINDS ? "," : ".");
	print_newline(stdout);
}

void match_view_finish(struct match_view *view, const struct match_score *score)
{
	match_view_let_go(view);
	pair_map_release(&view->described);
	if (is_one_object(view)) {
		json_close_array(&view->json);
	} else if (view->is_quiet || !score) {
		return;
	} else if (view->reader->json) {
		json_open_object(&view->json, NULL);
	} else {
		print_score(view->reader->path, score);
		return;
	}
	if (score)
		put_score(&view->json, score);
	json_close_object(&view->json);
}
