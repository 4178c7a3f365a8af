package dataset

import (
	"strings"
	"testing"
)

func TestTheEventPastTheLongestHistoryIsRefused(t *testing.T) {
	b, event := newBuilder(), row{user: []byte("u"), item: []byte("a")}
	if err := b.add(event); err != nil {
		t.Fatal(err)
	}
	b.counts[0] = MaxHistory - 1
	if last, past := b.add(event), b.add(event); last != nil || past == nil || !strings.Contains(past.Error(), "limit of 4194304") {
		t.Errorf("got %v, then %v", last, past)
	}
}
