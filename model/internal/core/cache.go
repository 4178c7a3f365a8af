package core

import (
	"container/list"
	"hash/maphash"
	"sync/atomic"

	"github.com/transducer/transducer/model/internal/batch"
)

var userSeed = maphash.MakeSeed()

// UserKey is a user's key in the cache, or 0 for no user. Two users with one key
// only slow each other down, since nothing is reused without comparing histories.
func UserKey(user string) uint64 {
	if user == "" {
		return 0
	}
	return maphash.String(userSeed, user) | 1
}

// userCache says whose rows lie in which pages. It belongs to the dispatcher, and runs ahead
// of the device: chunks run in order, so a page may be given away while an earlier one reads it.
type userCache struct {
	version int // the serial number of the model whose rows they are
	layout  cacheLayout
	users   map[uint64]*list.Element
	recent  list.List // of *cachedUser, the latest first
	free    []int32   // pages that were used before
	unused  int       // the pages from this one on never were

	held, bytes, evictions atomic.Int64
}

// cachedUser is the history that a user's pages were computed from.
type cachedUser struct {
	key            uint64
	items, actions []int32
	times          []int64
	pages          []int32
	rows           int   // that the pages hold
	chunk          int64 // the last one that used them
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
// out of the cache if it names no user, or one whose pages this chunk is already writing.
func (c *userCache) match(query *Query, chunk int64) (rows int, cacheable bool) {
	element := c.users[query.User]
	if element == nil {
		return 0, query.User != 0
	}
	user := element.Value.(*cachedUser)
	if user.chunk == chunk {
		return 0, false
	}
	same := min(commonPrefix(user.items, query.Items), commonPrefix(user.times, query.Times))
	if query.Actions != nil {
		same = min(same, commonPrefix(user.actions, query.Actions))
	}
	return max(min(same-c.layout.lookahead, user.rows), 0), true
}

func commonPrefix[E comparable](a, b []E) int {
	b = b[:min(len(a), len(b))]
	for i := range b {
		if a[i] != b[i] {
			return i
		}
	}
	return len(b)
}

// claim gives a query the rows that match found, and pages for as many more as there is room for.
func (c *userCache) claim(query *Query, matched int, chunk int64) {
	defer c.count()
	element := c.users[query.User]
	if element == nil {
		element = c.recent.PushFront(&cachedUser{key: query.User})
		c.users[query.User] = element
	}
	c.recent.MoveToFront(element)
	user, rows := element.Value.(*cachedUser), max(len(query.Items)-c.layout.lookahead, 0)
	user.chunk = chunk
	wanted := batch.PagesFor(rows)
	c.release(user, wanted)
	for len(user.pages) < wanted && c.makeRoom(chunk) {
		last := len(c.free) - 1
		user.pages, c.free = append(user.pages, c.free[last]), c.free[:last]
	}
	if user.rows = min(rows, len(user.pages)*batch.PageSize); user.rows == 0 {
		c.forget(element)
		return
	}
	events := user.rows + c.layout.lookahead
	user.items, user.times = append(user.items[:0], query.Items[:events]...), append(user.times[:0], query.Times[:events]...)
	user.actions = append(user.actions[:0], query.Actions[:min(events, len(query.Actions))]...)
	query.Paging = batch.Paging{Pages: user.pages, Cached: matched, Kept: user.rows}
}

// makeRoom sees that a page is free, by evicting the user who has waited longest if need be, but none of this chunk.
func (c *userCache) makeRoom(chunk int64) bool {
	switch oldest := c.recent.Back(); {
	case len(c.free) > 0:
	case c.unused < c.layout.pages:
		c.free, c.unused = append(c.free, int32(c.unused)), c.unused+1
	case oldest.Value.(*cachedUser).chunk != chunk:
		c.forget(oldest)
		c.evictions.Add(1)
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
	c.held.Store(int64(len(c.users)))
	c.bytes.Store(int64((c.unused - len(c.free)) * c.layout.pageBytes))
}
