package train

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// unwantedAction matches the usual names of actions that show no wish for an item.
var unwantedAction = regexp.MustCompile(`(?i)^((cart|item|product|order)[ _-]?)?(remove|delete|dislike|downvote|thumbs?[ _-]?down|not[ _-]?interested|` +
	`un(like|fav|follow|subscribe|save)|(skip|hide|dismiss|refund|return|cancel|impression)(s|ed|ped|led|lation)?($|[ _-]))`)

// chooseTargetAction settles what a new retrieval model predicts, and refuses actions that its log lacks.
func chooseTargetAction(config model.Config, log *dataset.Log, logger *slog.Logger) (string, error) {
	named := slices.DeleteFunc(slices.Clone(log.Actions), func(action string) bool { return action == "" })
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	spellings := map[string]string{}
	for _, action := range named {
		if other, found := spellings[strings.ToLower(action)]; found && (config.Auto || config.TargetAction != "") {
			logger.Warn(fmt.Sprintf("the actions %.40q and %.40q differ only in case, and count as two", other, action))
			break
		}
		spellings[strings.ToLower(action)] = action
	}
	switch isGiven := config.TargetAction != ""; {
	case isGiven && len(named) == 0:
		return "", inside.Fieldf("target_action", "the log has no actions: name their column with Options.Action")
	case isGiven && len(named) > features.MaxActions:
		return "", inside.Fieldf("target_action", "the log has %d different actions, and the limit is %d", len(named), features.MaxActions)
	case isGiven:
		return config.TargetAction, checkTargets(features.ParseTargets(config.TargetAction), log)
	case len(log.Actions) < 2 || config.Architecture == arch.Ranker:
		return "", nil
	case !config.Auto || len(named) > features.MaxActions:
		logger.Info(fmt.Sprintf("the model treats the log's %d actions alike; Config.TargetAction has it read up to %d", len(named), features.MaxActions))
		return "", nil
	}
	target, wanted := features.AllActions, slices.DeleteFunc(slices.Clone(named), unwantedAction.MatchString)
	reason := "the log has the actions " + invalid.Listed(named) + ", which the model tells apart in a history"
	if list := strings.Join(wanted, ","); len(wanted) > 0 && len(wanted) < len(named) && slices.Equal(features.ParseTargets(list), wanted) {
		unwanted := slices.DeleteFunc(slices.Clone(named), func(action string) bool { return slices.Contains(wanted, action) })
		target, reason = list, reason+"; by its name, "+invalid.Listed(unwanted)+" shows no wish for an item"
	}
	logger.Info(fmt.Sprintf("chose target_action %.200s: %s; Config.TargetAction names the ones to predict", target, reason))
	return target, nil
}

func checkTargets(targets []string, log *dataset.Log) error {
	for _, action := range targets {
		if log.Actions != nil && features.Find(log.Actions, action) == features.Unknown {
			return inside.Fieldf("target_action", "no event has the action %.40q; the log has %s", action, invalid.Listed(log.Actions))
		}
	}
	return nil
}

// targeting returns a split whose targets are the events that a config predicts.
func targeting(split *dataset.Split, config model.Config) (*dataset.Split, error) {
	if _, chosen := split.Log.TargetActions(); !chosen && config.TargetAction == "" {
		return split, nil
	}
	split, err := split.Targeting(features.ParseTargets(config.TargetAction)...)
	if err != nil {
		return nil, invalid.Errorf("%w", err)
	}
	return split, nil
}

func (t *Trainer) newBlend() *blend.Blend {
	b := blend.New(t.contents.Config.Temperature)
	if t.contents.Config.TargetAction != "" {
		return b.ReadingActions()
	}
	return b
}

// actionTally counts one action's events, and those of them that a predicted event of the same user and item follows.
type actionTally struct{ events, followed float64 }

func tallyActions(split *dataset.Split) (tallies []actionTally, predicted float64) {
	type core struct {
		tallies    []actionTally
		predicted  float64
		isFollowed byuser.Items[bool] // by a predicted event
	}
	log := split.Log
	start := func() core { return core{tallies: make([]actionTally, len(log.Actions))} }
	tallies = make([]actionTally, len(log.Actions))
	for _, own := range byuser.Each(len(log.Users), start, func(own *core, user int) {
		history := split.Train(user)
		own.isFollowed.Reset(len(history.Actions))
		for event, action := range slices.Backward(history.Actions) {
			tally, isFollowed := &own.tallies[action], own.isFollowed.At(history.Items[event])
			if tally.events++; *isFollowed {
				tally.followed++
			}
			if log.IsTarget(history, event) {
				*isFollowed, own.predicted = true, own.predicted+1
			}
		}
	}) {
		for action, tally := range own.tallies { // whole numbers, which add up alike in any order
			tallies[action] = actionTally{tallies[action].events + tally.events, tallies[action].followed + tally.followed}
		}
		predicted += own.predicted
	}
	return tallies, predicted
}

// leadingShare is how often an action must come before a predicted one to lead: of its own events, or of those if they are fewer.
const leadingShare = 0.02

// learnActions gives the model those of a split's training events that it lacks, and returns them.
// The others stay as they are, since a blend's weights depend on them.
func (t *Trainer) learnActions(split *dataset.Split) ([]features.Action, error) {
	c := &t.contents
	if c.Config.TargetAction == "" || c.Config.Epochs == 0 && c.Actions != nil {
		return nil, nil
	}
	tallies, predicted := tallyActions(split)
	var all actionTally
	for _, tally := range tallies {
		all = actionTally{all.events + tally.events, all.followed + tally.followed}
	}
	const prior = 5 // events' worth of the mean
	targets, mean := features.ParseTargets(c.Config.TargetAction), (all.followed+1)/(all.events+2)
	var added []features.Action
	for i, name := range split.Log.Actions {
		tally, isPredicted := tallies[i], targets == nil || slices.Contains(targets, name)
		if name == "" || c.Actions.Find(name) != features.Unknown || tally.events == 0 && !slices.Contains(targets, name) {
			continue
		}
		strength := math.Log((tally.followed+prior*mean)/(tally.events+prior)/mean) / 2
		added = append(added, features.Action{
			Name: name, Predicted: isPredicted, Leads: !isPredicted && tally.followed > leadingShare*min(tally.events, predicted),
			Strength: float32(math.Round(1000*min(max(strength, -features.MaxStrength), features.MaxStrength)) / 1000),
		})
	}
	switch count := c.Actions.Len() + len(added); {
	case c.Actions == nil && (predicted == 0 || count == 0):
		return nil, inside.Fieldf("target_action", "no event to train on has such an action, with the hold-out %q", split.Holdout)
	case count > features.MaxActions:
		return nil, invalid.Errorf("the model and the log have %d different actions, and the limit is %d", count, features.MaxActions)
	case c.Actions != nil:
		c.Actions = features.NewActions(slices.Concat(c.Actions.List, added), targets == nil)
	default:
		c.Actions = features.NewActions(added, targets == nil)
	}
	return added, nil
}

// noteLeading says which actions leave an item to be recommended.
func (t *Trainer) noteLeading() {
	var leading []string
	for i := range int32(t.contents.Actions.Len()) {
		if action := t.contents.Actions.At(i); action.Leads {
			leading = append(leading, action.Name)
		}
	}
	if leading != nil {
		t.lease.Logger.Info(fmt.Sprintf("an item is not seen after only %s: predicted events of it often follow", invalid.Listed(leading)))
	}
}

// growActions gives an older model's parameters a row of zeros, which is that of no action, for each new one.
func (t *Trainer) growActions(values parameters) {
	if rows := values[arch.ActionsName]; t.contents.Actions != nil {
		values[arch.ActionsName] = slices.Concat(rows, make([]float32, t.contents.Actions.Len()*t.contents.Config.Dim-len(rows)))
	}
}

// logActions are a model's actions as a log numbers them.
type logActions struct {
	*features.Actions
	numbers []int32
}

func actionsOf(actions *features.Actions, log *dataset.Log) logActions {
	return logActions{actions, actions.FindAll(log.Actions)}
}

func (a logActions) number(history dataset.History, event int) int32 {
	if a.Actions == nil || history.Actions == nil {
		return features.Unknown
	}
	return a.numbers[history.Actions[event]]
}

func (a logActions) of(history dataset.History, event int) features.Action {
	return a.At(a.number(history, event))
}

// repeatsOf counts the predicted events after a user's first visit, and those of them whose item an earlier visit made seen.
func (a logActions) repeatsOf(split *dataset.Split) (later, repeats int) {
	type core struct {
		firsts         byuser.Items[int32] // the visit, from 1, that made each seen
		later, repeats int
	}
	for _, own := range byuser.Each(len(split.Log.Users), nil, func(own *core, user int) {
		history, visit := split.Train(user), int32(0)
		own.firsts.Reset(len(history.Items))
		for i, item := range history.Items {
			if i == 0 || !split.Log.Timed || history.Times[i] != history.Times[i-1] {
				visit++
			}
			action, first := a.of(history, i), own.firsts.At(item)
			if *first == 0 && !action.Leads {
				*first = visit
			}
			if action.Predicted {
				own.later, own.repeats = own.later+int(min(visit-1, 1)), own.repeats+int(min(visit-*first, 1))
			}
		}
	}) {
		later, repeats = later+own.later, repeats+own.repeats
	}
	return later, repeats
}

// sameTargets reports whether two configs' target actions differ at most in their order and spaces.
func sameTargets(a, b string) bool {
	return (a == "") == (b == "") && features.SameTargets(a, b)
}
