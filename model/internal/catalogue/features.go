package catalogue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/transducer/transducer/model/internal/invalid"
)

// choices are what a user says of the columns, in entries of the form COLUMN[:KIND][:rules].
type choices struct {
	byKey map[string]choice
	// exhaustive says that no other column is learnt from.
	exhaustive bool
}

type choice struct {
	kind   Kind // empty for the column's own
	learnt bool
}

func parseChoices(features, names []string) (choices, error) {
	c := choices{byKey: map[string]choice{}}
	isColumn := func(name string) bool {
		return slices.ContainsFunc(names, func(other string) bool { return Key(other) == Key(name) })
	}
	for _, entry := range features {
		name, chosen := strings.TrimSpace(entry), choice{learnt: true}
		if name == "none" && !isColumn(name) {
			c.exhaustive = true
			continue
		}
		if before, found := strings.CutSuffix(name, ":rules"); found {
			name, chosen.learnt = before, false
		}
		if colon := strings.LastIndexByte(name, ':'); colon >= 0 && !isColumn(name) {
			if name, chosen.kind = name[:colon], Kind(strings.ToLower(strings.TrimSpace(name[colon+1:]))); !slices.Contains(kinds, chosen.kind) {
				return c, invalid.Errorf("Options.Features %.80q: the kinds are %s", entry, strings.Trim(fmt.Sprint(kinds), "[]"))
			}
		}
		if !isColumn(name) {
			return c, invalid.Errorf("Options.Features %.80q: the catalogue has no such column among %s", entry, ListNames(names))
		}
		if _, repeated := c.byKey[Key(name)]; repeated {
			return c, invalid.Errorf("Options.Features names the column %.80q twice", name)
		}
		c.byKey[Key(name)], c.exhaustive = chosen, c.exhaustive || chosen.learnt
	}
	return c, nil
}

// learns applies the choices to what a column would be by default.
func (c choices) learns(name string, byDefault bool) bool {
	if chosen, named := c.byKey[Key(name)]; named {
		return chosen.learnt
	}
	return byDefault && !c.exhaustive
}

// ListNames quotes the first of some names, for a message.
func ListNames(names []string) string {
	const most = 40
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
