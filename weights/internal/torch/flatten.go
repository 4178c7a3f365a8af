package torch

import (
	"errors"
	"fmt"

	"github.com/nlpodyssey/gopickle/types"
)

const maxDepth = 32

// flattener names the leaves of an unpickled object.
type flattener struct {
	Checkpoint
	// budget is in bytes of names. A pickle can refer to one container many times, so a
	// small file could otherwise have more leaves than memory holds.
	budget int
}

func flatten(root any, programSize int) (*Checkpoint, error) {
	if object, isObject := root.(*opaque); isObject {
		return nil, fmt.Errorf("%w: it holds a whole %q object; save its state_dict() instead", ErrUnsupported, object.name)
	}
	f := flattener{Checkpoint{Views: map[string]*View{}, Scalars: map[string]string{}}, 1<<20 + 64*programSize}
	if err := f.visit("", root, 0); err != nil {
		return nil, err
	}
	return &f.Checkpoint, nil
}

func (f *flattener) visit(name string, value any, depth int) error {
	const entryCost = 16
	if f.budget -= entryCost + len(name); f.budget < 0 || depth > maxDepth {
		return errors.New("its containers hold themselves, or are nested too deeply")
	}
	var children []types.DictEntry
	switch value := value.(type) {
	case *View:
		if f.Views[name] != nil && f.Views[name] != value {
			return fmt.Errorf("%w: two tensors are both named %q", ErrUnsupported, name)
		}
		f.Views[name] = value
	case string:
		f.Scalars[name] = value
	case int, float64, bool:
		f.Scalars[name] = fmt.Sprint(value)
	case *types.Dict:
		children = *value
	case *types.OrderedDict:
		for item := value.List.Front(); item != nil; item = item.Next() {
			entry := item.Value.(*types.OrderedDictEntry)
			children = append(children, types.DictEntry{Key: entry.Key, Value: entry.Value})
		}
	case *types.List:
		children = numbered(*value)
	case *types.Tuple:
		children = numbered(*value)
	}
	if depth > 0 {
		name += "/"
	}
	f.budget -= len(children)
	for _, child := range children {
		switch child.Key.(type) {
		case string, int:
			if err := f.visit(name+fmt.Sprint(child.Key), child.Value, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func numbered(items []any) []types.DictEntry {
	entries := make([]types.DictEntry, len(items))
	for i, item := range items {
		entries[i] = types.DictEntry{Key: i, Value: item}
	}
	return entries
}
