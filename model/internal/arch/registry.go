package arch

import (
	"maps"
	"slices"
	"sync"
)

// The built-in kinds of block. An architecture is a kind, or several joined by "+".
const (
	HSTU        = "hstu"
	SASRec      = "sasrec"
	STU         = "stu"
	Transformer = "transformer"
)

type constructor = func(Declarer) Block

var (
	builtIn    = map[string]constructor{HSTU: newHSTUBlock, SASRec: newSASRecBlock, STU: newSTUBlock, Transformer: newTransformerBlock}
	registered sync.Map // of constructors, by kind
)

// Register adds a kind of block. It reports false if the name is taken.
func Register(kind string, declare func(Declarer) Block) bool {
	if IsBuiltIn(kind) || kind == Ranker {
		return false
	}
	_, taken := registered.LoadOrStore(kind, declare)
	return !taken
}

// IsBuiltIn tells our kinds from a program's own.
func IsBuiltIn(kind string) bool { return builtIn[kind] != nil }

// KnownKinds lists those that this program has.
func KnownKinds() []string {
	kinds := slices.Collect(maps.Keys(builtIn))
	for kind := range registered.Range {
		kinds = append(kinds, kind.(string))
	}
	slices.Sort(kinds)
	return kinds
}

func constructorOf(kind string) constructor {
	if declare, found := registered.Load(kind); found {
		return declare.(constructor)
	}
	return builtIn[kind]
}
