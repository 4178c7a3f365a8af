package dataset

import (
	"fmt"
	"hash/maphash"
	"path/filepath"
	"regexp"
	"sync/atomic"
)

var compressedSuffix = regexp.MustCompile(`(?i)\.(gz|gzip|zst|zstd)$`)

// refuseCopies finds a file that repeats another: it has the same events in any format and order or, if its name
// only adds .gz or .zst, starts with the same event.
func (b *builder) refuseCopies() error {
	if len(b.sources) < 2 {
		return nil
	}
	// Two small files may agree by chance.
	fewest := uint64(8)
	if b.timed {
		fewest = 2
	}
	type likeness struct {
		place  string
		digest uint64
	}
	seen, seed := map[likeness]string{}, maphash.MakeSeed()
	for _, s := range b.sources {
		likenesses := []likeness{{compressedSuffix.ReplaceAllString(filepath.Clean(s.name), ""), s.chunks[0].digest(seed, 0)}}
		var events, sum atomic.Uint64
		b.cores.share(len(s.chunks), func(_, first, end int) {
			for _, c := range s.chunks[first:end] {
				var own uint64
				for i := range c.times.len() {
					own += c.digest(seed, i)
				}
				sum.Add(own)
				events.Add(uint64(c.times.len()))
			}
		})
		if events.Load() >= fewest {
			likenesses = append(likenesses, likeness{fmt.Sprint(partitionsOf(s.name)), sum.Load()})
		}
		for _, key := range likenesses {
			if original, isCopy := seen[key]; isCopy {
				return fmt.Errorf("%s is a copy of %s, which would double its events; leave one of them out", s.name, original)
			}
			seen[key] = s.name
		}
	}
	return nil
}

func (c *chunk) digest(seed maphash.Seed, event int) uint64 {
	key := [3]int64{c.times.at(event), int64(c.numbers[userText][event])<<32 | int64(c.numbers[itemText][event])}
	if actions := c.numbers[actionText]; len(actions) > 0 {
		key[2] = int64(actions[event])
	}
	return maphash.Comparable(seed, key)
}
