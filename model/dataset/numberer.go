package dataset

import (
	"slices"
	"sync/atomic"
)

// numberer numbers one column's texts on one core. With a million users, a lookup mostly waits for memory;
// so it gathers many texts and looks them up together, and the waits overlap.
type numberer struct {
	vocabulary *vocabulary
	numbers    []int32 // of each text; unset while it waits

	// Short texts are first looked for without a lock. Those that are new, and long ones, wait for their shard.
	// A key's number is its text's index.
	short   []slot
	waiting [shardCount][]waitingText
	long    []byte
	// touched keeps the compiler from dropping the loads that warm the cache.
	touched uint64
}

// groupTexts are looked up together.
const groupTexts = 256

type waitingText struct {
	key  slot
	hash uint32
}

func (n *numberer) add(text []byte) {
	key := n.vocabulary.keyOf(text, &n.long)
	if key.tail < isLong {
		n.addShort(key)
		return
	}
	key.number, n.numbers = int32(len(n.numbers)), append(n.numbers, 0)
	n.wait(key, n.vocabulary.hash(key))
}

func (n *numberer) addShort(key slot) {
	n.short = append(n.short, slot{key.head, key.tail, int32(len(n.numbers))})
	n.numbers = append(n.numbers, 0)
}

func (n *numberer) wait(key slot, hash uint32) {
	n.waiting[shardOf(hash)] = append(n.waiting[shardOf(hash)], waitingText{key, hash})
}

// take returns the numbers of the texts that were added since it was last called, until the next is.
func (n *numberer) take() (numbers []int32) {
	if len(n.short) > 0 {
		n.findShort()
	}
	for _, patient := range []bool{false, true} {
		for i := range n.waiting {
			s := &n.vocabulary.shards[i]
			switch {
			case len(n.waiting[i]) == 0:
				continue
			case patient:
				s.Lock()
			case !s.TryLock():
				continue
			}
			for group := range slices.Chunk(n.waiting[i], groupTexts) {
				n.lookUp(i, group)
			}
			s.Unlock()
			n.waiting[i] = n.waiting[i][:0]
		}
	}
	numbers, n.numbers, n.short, n.long = n.numbers, n.numbers[:0], n.short[:0], n.long[:0]
	return numbers
}

// findShort may miss a text that another core has just added, which then waits like a new one.
func (n *numberer) findShort() {
	var tables [shardCount][]slot
	for i := range tables {
		tables[i] = *n.vocabulary.tables[i].Load()
	}
	var hashes [groupTexts]uint32
	var homes [groupTexts]*slot
	v, numbers, touched := n.vocabulary, n.numbers, int32(0)
	for group := range slices.Chunk(n.short, groupTexts) {
		for i, key := range group {
			hash := v.hash(key)
			slots := tables[shardOf(hash)]
			hashes[i], homes[i] = hash, &slots[int(hash)&(len(slots)-1)]
		}
		for _, home := range homes[:len(group)] {
			touched += atomic.LoadInt32(&home.number)
		}
		for i, key := range group {
			at, hash := homes[i], hashes[i]
			for step := 1; ; step++ {
				if number := atomic.LoadInt32(&at.number); number == 0 {
					n.wait(key, hash)
					break
				} else if at.head == key.head && at.tail == key.tail {
					numbers[key.number] = number - 1
					break
				}
				slots := tables[shardOf(hash)]
				at = &slots[(int(hash)+step)&(len(slots)-1)]
			}
		}
	}
	n.touched += uint64(touched)
}

// lookUp has the shard's lock.
func (n *numberer) lookUp(shard int, group []waitingText) {
	s := &n.vocabulary.shards[shard]
	if len(s.long) > 0 {
		n.touched += s.warm(group)
	}
	for i := range group {
		w := &group[i]
		at := s.slotOf(w.key, w.hash, n.long)
		number := at.number
		if number == 0 {
			number = n.vocabulary.insert(shard, at, w.key, n.long)
		}
		n.numbers[w.key.number] = number - 1
	}
}

// warm loads what the lookups of long texts will need, with no load waiting for another.
func (s *shard) warm(group []waitingText) (sum uint64) {
	slots, mask := s.slots, len(s.slots)-1
	for i := range group {
		sum += slots[int(group[i].hash)&mask].head
	}
	for i := range group {
		if at := slots[int(group[i].hash)&mask]; at.tail >= isLong {
			sum += uint64(s.long[at.head>>lengthBits])
		}
	}
	return sum
}
