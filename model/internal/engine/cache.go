package engine

import (
	"container/list"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model/internal/features"
)

// UserKey is a user's key in the cache, or 0 for no user. Two users with one key
// only slow each other down, since nothing is reused without comparing histories.
func UserKey(user string) uint64 {
	if user == "" {
		return 0
	}
	return keyed.Hash(user) | 1
}

// userCache says whose rows lie in which pages. It belongs to the dispatcher, and runs ahead
// of the device: batches run in order, so a page may be given away while an earlier one reads it.
type userCache struct {
	version int // the serial number of the model whose rows they are
	layout  cacheLayout
	users   map[uint64]*list.Element
	recent  list.List // of *cachedUser, the latest first
	free    []int32   // pages that were used before
	unused  int       // the pages from this one on never were

	counters *Counters
}

// cachedUser is the history that a user's pages were computed from.
type cachedUser struct {
	key     uint64
	history features.Sequence
	pages   []int32
	rows    int   // that the pages hold
	batch   int64 // the last one that used them
}

// reset forgets all users.
func (c *userCache) reset() {
	c.users, c.free, c.unused = map[uint64]*list.Element{}, nil, 0
	c.recent.Init()
	c.count()
}

// serves reports whether a model may use the cache. A newer one takes it over for good.
func (c *userCache) serves(v *Version) bool {
	if v.layout.pages > 0 && v.serial > c.version {
		c.version, c.layout = v.serial, v.layout
		c.reset()
	}
	return v.serial == c.version
}

// match returns how many of a query's leading rows the cache holds. A query is left
// out of the cache if it names no user, or one whose pages this batch is already writing.
func (c *userCache) match(query *Query, batch int64) (rows int, cacheable bool) {
	element := c.users[query.User]
	if element == nil {
		return 0, query.User != 0
	}
	user := element.Value.(*cachedUser)
	if user.batch == batch {
		return 0, false
	}
	same := user.history.SharedPrefix(&query.Sequence)
	return max(min(same-c.layout.lookahead, user.rows), 0), true
}

// claim gives a query the rows that match found, and pages for as many more as there is room for.
func (c *userCache) claim(query *Query, matched int, batch int64) {
	defer c.count()
	element := c.users[query.User]
	if element == nil {
		element = c.recent.PushFront(&cachedUser{key: query.User})
		c.users[query.User] = element
	}
	c.recent.MoveToFront(element)
	user, rows := element.Value.(*cachedUser), max(len(query.Items)-c.layout.lookahead, 0)
	user.batch = batch
	wanted := features.PagesFor(rows)
	c.release(user, wanted)
	for len(user.pages) < wanted && c.makeRoom(batch) {
		last := len(c.free) - 1
		user.pages, c.free = append(user.pages, c.free[last]), c.free[:last]
	}
	if user.rows = min(rows, len(user.pages)*features.PageSize); user.rows == 0 {
		c.forget(element)
		return
	}
	user.history.CopyPrefix(&query.Sequence, matched, user.rows+c.layout.lookahead)
	query.Paging = features.Paging{Pages: user.pages, Cached: matched, Kept: user.rows}
}

// makeRoom sees that a page is free, by evicting the user who has waited longest if need be, but none of this batch.
func (c *userCache) makeRoom(batch int64) bool {
	switch oldest := c.recent.Back(); {
	case len(c.free) > 0:
	case c.unused < c.layout.pages:
		c.free, c.unused = append(c.free, int32(c.unused)), c.unused+1
	case oldest.Value.(*cachedUser).batch != batch:
		c.forget(oldest)
		c.counters.Evictions.Add(1)
	}
	return len(c.free) > 0
}

func (c *userCache) forget(element *list.Element) {
	user := c.recent.Remove(element).(*cachedUser)
	delete(c.users, user.key)
	c.release(user, 0)
}

// release frees all but so many of a user's pages.
func (c *userCache) release(user *cachedUser, keep int) {
	if keep < len(user.pages) {
		c.free, user.pages = append(c.free, user.pages[keep:]...), user.pages[:keep]
	}
}

func (c *userCache) count() {
	c.counters.CacheUsers.Store(int64(len(c.users)))
	c.counters.CacheBytes.Store(int64((c.unused - len(c.free)) * c.layout.pageBytes))
}
