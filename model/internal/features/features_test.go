package features

import (
	"slices"
	"testing"
)

func TestASharedPrefixEndsAtTheFirstDifference(t *testing.T) {
	const events = 150
	zeros := func() Sequence {
		return Sequence{Items: make([]int32, events), Times: make([]int64, events), Actions: make([]int32, events)}
	}
	for event := range events {
		for _, change := range []func(*Sequence){
			func(s *Sequence) { s.Items[event]++ },
			func(s *Sequence) { s.Times[event] += 1 << 40 },
			func(s *Sequence) { s.Actions[event]++ },
			func(s *Sequence) { s.Items, s.Times, s.Actions = s.Items[:event], s.Times[:event], s.Actions[:event] },
		} {
			kept, changed := zeros(), zeros()
			change(&changed)
			same := kept.SharedPrefix(&changed)
			kept.CopyPrefix(&changed, same, len(changed.Items))
			if same != event || !slices.Equal(kept.Items, changed.Items) || !slices.Equal(kept.Times, changed.Times) || !slices.Equal(kept.Actions, changed.Actions) {
				t.Fatalf("after a change at event %d, %d are shared, and the copy is %v", event, same, kept)
			}
		}
	}
}
