// Package rules turns conditions on items' attributes into sets of items. The language is that of
// github.com/expr-lang/expr, less whatever could reach beyond an item or has no bound on its cost.
package rules

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// The limits of an expression.
const (
	MaxLength = 4096 // bytes
	maxNodes  = 1000
	// A step is about one operator on one value. An expression may take the larger of these.
	stepsPerItem, stepsInAll = 100, 20_000_000
)

// The bounds of each cache of sets.
const (
	cacheBytes          = 32 << 20
	leastSets, mostSets = 32, 1024
)

// Rules evaluates expressions on the items of one model. It is safe for concurrent use.
type Rules struct {
	table   *catalogue.Table
	ids     []string
	classes map[*catalogue.Column]func() *classes
	tests   *Cache[Set] // of the parts between &&, || and !, which expressions share
}

// New takes the attributes of some items, which may be nil, and their ids.
func New(table *catalogue.Table, ids []string) *Rules {
	r := &Rules{table: table, ids: ids, classes: map[*catalogue.Column]func() *classes{}, tests: NewCache[Set](len(ids))}
	for _, c := range table.All() {
		r.classes[c] = sync.OnceValue(func() *classes { return classesOf(c, len(ids)) })
	}
	return r
}

// Select returns the items of which an expression is true, to be read only. now is the value of now().
func (r *Rules) Select(text string, now time.Time) (Set, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), MaxLength)
	}
	c := &compilation{Rules: r, text: text, now: now}
	evaluate, err := c.compile()
	var set Set
	if err == nil {
		set, err = evaluate()
	}
	if fault, found := errors.AsType[*file.Error](err); found {
		return nil, fmt.Errorf("at character %d: %s; %s", fault.From+1, fault.Message, r.listColumns())
	}
	return set, err
}

func (r *Rules) listColumns() string {
	if len(r.table.All()) == 0 {
		return "the model has no catalogue, so an item has only its id"
	}
	const most = 100
	var columns []string
	for _, c := range r.table.Columns[:min(len(r.table.Columns), most)] {
		columns = append(columns, fmt.Sprintf("%s (%s)", identifierOf(c.Name), c.Kind))
	}
	return "the columns are " + strings.Join(columns, ", ")
}

func errorAt(node ast.Node, format string, args ...any) error {
	return &file.Error{Location: node.Location(), Message: fmt.Sprintf(format, args...)}
}

// Cache keeps what was last computed from some texts, where each result takes about as much memory as a [Set].
type Cache[V any] struct {
	entries *lru.Cache[string, func() (V, error)]
	last    atomic.Pointer[keyed[V]]
}

// NewCache returns one for sets of so many items.
func NewCache[V any](items int) *Cache[V] {
	entries, _ := lru.New[string, func() (V, error)](min(max(8*cacheBytes/max(items, 1), leastSets), mostSets)) // it refuses only an empty size
	return &Cache[V]{entries: entries}
}

// Get computes a result that is not there. Those who ask for it meanwhile wait for the same one.
func (c *Cache[V]) Get(key string, compute func() (V, error)) (V, error) {
	if last := c.last.Load(); last != nil && last.key == key { // a batch's cores would queue for the lock
		return last.entry()
	}
	entry, found := c.entries.Get(key)
	if !found {
		entry = sync.OnceValues(compute)
		if earlier, raced, _ := c.entries.PeekOrAdd(key, entry); raced {
			entry = earlier
		}
	}
	c.last.Store(&keyed[V]{key, entry})
	return entry()
}

type keyed[V any] struct {
	key   string
	entry func() (V, error)
}
