package dataset

import (
	"fmt"
	"slices"
)

// AutoAction, as Options.Action, takes a column with a usual name such as event_type, in the files that have one.
// An event without one then has the action "".
const AutoAction = "auto"

// mostGuessedActions tells a column of actions from one of ids or of free text that has the same name.
const mostGuessedActions = 64

// settleGuess leaves a log in which AutoAction found nothing as it would be without that.
func (l *Log) settleGuess() {
	if len(l.Actions) > mostGuessedActions {
		l.Summary.Notes = append(l.Summary.Notes, fmt.Sprintf(
			"the action column has %d different values, so it is not read; name it with Options.Action if they are actions", len(l.Actions)))
	} else if slices.ContainsFunc(l.Actions, func(action string) bool { return action != "" }) {
		return
	}
	l.Actions, l.Options.Action = nil, ""
}

// Targeting returns the split with only the events of some actions as targets, or of all if there are none.
// The other events stay in the histories. HoldoutLast and HoldoutLastTime then start at each user's last target.
// Splits that are made of the result, or of its Log, keep these targets.
func (s *Split) Targeting(actions ...string) (*Split, error) {
	if len(actions) > 0 && s.Log.Actions == nil {
		return nil, fmt.Errorf("the targets are the events with the action %s, and the log has no actions: name their column with Options.Action", firstFew(actions))
	}
	log := *s.Log
	log.targetActions, log.targets = append([]string{}, actions...), nil
	if slices.ContainsFunc(log.Actions, func(action string) bool { return len(actions) > 0 && !slices.Contains(actions, action) }) {
		for _, action := range log.Actions {
			log.targets = append(log.targets, slices.Contains(actions, action))
		}
	}
	targeted := *s
	switch targeted.Log = &log; {
	case slices.Equal(log.targets, s.Log.targets):
	case !s.isInner:
		return log.Split(s.Holdout)
	default:
		targeted.remakeCases(func(int) bool { return true })
	}
	return &targeted, nil
}

// TargetActions returns those of [Split.Targeting], and whether that has been called.
func (l *Log) TargetActions() (actions []string, chosen bool) {
	return l.targetActions, l.targetActions != nil
}

// IsTarget reports whether an event of one of the log's histories has an action that may be a target.
func (l *Log) IsTarget(history History, event int) bool {
	return l.targets == nil || l.targets[history.Actions[event]]
}

// lastTarget returns the last event that may be one, or −1.
func (l *Log) lastTarget(history History) int {
	event := len(history.Items) - 1
	for event >= 0 && !l.IsTarget(history, event) {
		event--
	}
	return event
}
