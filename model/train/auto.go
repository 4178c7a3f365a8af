package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/recipe"
)

// traits are what the preset auto reads of the events to train on. A visit is a user's events at one time.
type traits struct {
	events, items, users int
	tied                 int // events that share their time with the one before
	later                int // events after a user's first visit
	longHistory          int // the length that nine in ten histories have at most
}

func traitsOf(split *dataset.Split) (t traits) {
	type core struct {
		traits
		met []bool
	}
	log := split.Log
	met, lengths := make([]bool, len(log.Items)), make([]int32, len(log.Users))
	for _, own := range byuser.Each(len(log.Users), func() core { return core{met: make([]bool, len(met))} }, func(own *core, user int) {
		history, visit := split.Train(user), 0
		for i, item := range history.Items {
			if i > 0 && log.Timed && history.Times[i] == history.Times[i-1] {
				own.tied++
			} else {
				visit++
			}
			own.met[item], own.later = true, own.later+min(visit-1, 1)
		}
		own.events, lengths[user] = own.events+len(history.Items), int32(len(history.Items))
	}) {
		t.events, t.tied, t.later = t.events+own.events, t.tied+own.tied, t.later+own.later
		for item, isMet := range own.met {
			if isMet && !met[item] {
				met[item], t.items = true, t.items+1
			}
		}
	}
	lengths = slices.DeleteFunc(lengths, func(length int32) bool { return length == 0 })
	if t.users = len(lengths); t.users > 0 {
		slices.Sort(lengths)
		t.longHistory = int(lengths[t.users*9/10])
	}
	return t
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

func (t *Trainer) announce(setting string, value any, reason string, args ...any) {
	t.lease.Logger.Info(fmt.Sprintf("chose %s %v: %s", setting, value, fmt.Sprintf(reason, args...)))
}

func (t *Trainer) chooseSeen() model.Seen {
	// A blend learns how little a repeat is worth, but a network alone would fill its lists with them.
	least := 10.0
	if t.contents.Config.Blend {
		least = 2
	}
	later, repeats := actionsOf(t.contents.Actions, t.split.Log).repeatsOf(t.split)
	share, seen, events := percent(repeats, later), model.SeenDrop, "events"
	if !t.contents.Actions.PredictsAll() {
		events = "predicted events"
	}
	if share >= least {
		seen = model.SeenKeep
	}
	t.announce("seen", seen, "%.0f%% of the %s after a user's first visit repeat an item of an earlier one", share, events)
	return seen
}

// chooseSettings fills in what an Auto config leaves open.
func (t *Trainer) chooseSettings() model.Config {
	c, log, onGPU := t.contents.Config, traitsOf(t.split), t.Device().ID != "cpu"
	c.Auto = false
	word := func(setting *string, name, value, reason string, args ...any) {
		if *setting == "" {
			*setting = value
			t.announce(name, value, reason, args...)
		}
	}
	count := func(setting *int, name string, value int, reason string, args ...any) {
		if *setting == 0 {
			*setting = value
			t.announce(name, value, reason, args...)
		}
	}
	where, longest, fullSoftmaxItems, budget := "a CPU", 64, 2000, 2.5e6
	if onGPU {
		where, longest, fullSoftmaxItems, budget = "a GPU", 200, 30_000, 3e8
	}

	predict := "event"
	if tied := percent(log.tied, log.events); tied >= 50 && percent(log.later, log.events) >= 20 {
		predict = recipe.PredictBasket
	}
	word(&c.Predict, "predict", predict, "%.0f%% of the events share their time with the one before, and %.0f%% follow a user's first visit",
		percent(log.tied, log.events), percent(log.later, log.events))
	word(&c.Windows, "windows", recipe.AllWindows, "so that every event of a long history is learnt")
	count(&c.MaxLen, "max_len", min(max(graph.Capacity(log.longHistory), 16), longest), "nine in ten histories have at most %d events, and on %s it is at most %d", log.longHistory, where, longest)

	// Depth gains most, so it is given wherever there is time for it.
	dim, blocks, dropout := 64, 4, float32(0.5)
	switch {
	case log.events < 20_000:
		dim, blocks, dropout = 32, 2, 0.3
	case log.events < 200_000:
	case !onGPU:
		blocks, dropout = 2, 0.3
	case log.events < 5_000_000:
		dropout = 0.3
	default:
		dim, dropout = 128, 0.1
	}
	count(&c.Dim, "dim", dim, "for %d events on %s", log.events, where)
	count(&c.Blocks, "blocks", max(blocks, len(inside.Shape(c).Kinds())), "likewise")
	if c.Dropout < 0 {
		c.Dropout = dropout
		t.announce("dropout", dropout, "by how soon that size would memorise the log")
	}
	keyHeads := max(c.KeyHeads, 1)
	count(&c.Heads, "heads", number.CeilDiv(max(c.Dim/32, 1), keyHeads)*keyHeads, "of about 32 columns each")

	const sparseItems = 50_000
	if log.items > sparseItems && c.Loss != recipe.FullLoss {
		word(&c.TableOptimizer, "table_optimizer", recipe.Adagrad, "with %d items, a step should touch only those that it uses", log.items)
	}
	word(&c.TableOptimizer, "table_optimizer", "adamw", "a table of %d items is cheap to update whole", log.items)
	if log.items <= fullSoftmaxItems && c.TableOptimizer != recipe.Adagrad && c.Negatives == 0 {
		word(&c.Loss, "loss", recipe.FullLoss, "%s can compare each target with all %d items", where, log.items)
	}
	c.Negatives = cmp.Or(c.Negatives, 128)
	word(&c.Loss, "loss", "sampled", "%d random items stand for the %d", c.Negatives, log.items)

	count(&c.Epochs, "epochs", min(max(int(budget)/max(log.events, 1), 1), 40), "the most that suits %d events on %s; training stops once validation no longer gains", log.events, where)
	const leastSteps, leastTargets, mostTargets = 2400, 256, 16_384
	windows := log.users + log.events/c.MaxLen
	targets := max(min(int(4*math.Sqrt(float64(log.events))), log.events*c.Epochs/leastSteps, mostTargets), leastTargets)
	count(&c.Batch, "batch", max(targets*windows/max(log.events, 1), 1), "about %d targets a step, for %d events", targets, log.events)
	return c
}

// withChoices fills in what an Auto config leaves open as an earlier run chose it.
func withChoices(c, chosen model.Config) model.Config {
	c.Dim, c.Blocks, c.Heads, c.MaxLen = cmp.Or(c.Dim, chosen.Dim), cmp.Or(c.Blocks, chosen.Blocks), cmp.Or(c.Heads, chosen.Heads), cmp.Or(c.MaxLen, chosen.MaxLen)
	c.Negatives, c.Batch, c.Epochs = cmp.Or(c.Negatives, chosen.Negatives), cmp.Or(c.Batch, chosen.Batch), cmp.Or(c.Epochs, chosen.Epochs)
	c.Loss, c.Predict, c.Windows = cmp.Or(c.Loss, chosen.Loss), cmp.Or(c.Predict, chosen.Predict), cmp.Or(c.Windows, chosen.Windows)
	if c.Dropout < 0 {
		c.Dropout = chosen.Dropout
	}
	c.TableOptimizer, c.TargetAction, c.Auto = cmp.Or(c.TableOptimizer, chosen.TableOptimizer), cmp.Or(c.TargetAction, chosen.TargetAction), false
	return c
}
