package dataset

import "slices"

// numberer numbers one column's texts on one core. With a million users, a lookup mostly waits for memory;
// so it gathers many texts and looks them up together, shard by shard, and the waits overlap.
type numberer struct {
	vocabulary *vocabulary
	numbers    []int32 // of each text; unset while it waits

	waiting [shardCount][]waitingText
	long    []byte
	// recent keeps the few texts of a column such as the action from queueing at their shards' locks.
	recent [256]slot
	// touched keeps the compiler from dropping the loads that warm the cache.
	touched uint64
}

// groupTexts are looked up together.
const groupTexts = 128

type waitingText struct {
	key  slot // its number is the text's index
	hash uint32
}

func (n *numberer) add(text []byte) { n.addKey(n.vocabulary.keyOf(text, &n.long)) }

func (n *numberer) addKey(key slot) {
	hash := n.vocabulary.hash(key)
	if recent := &n.recent[uint8(hash)]; recent.head == key.head && recent.tail == key.tail && recent.number > 0 {
		n.numbers = append(n.numbers, recent.number-1)
		return
	}
	key.number = int32(len(n.numbers))
	shard := shardOf(hash)
	n.waiting[shard] = append(n.waiting[shard], waitingText{key, hash})
	n.numbers = append(n.numbers, 0)
}

// take returns the numbers of the texts that were added since it was last called, until the next is.
func (n *numberer) take() (numbers []int32) {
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
				n.lookUp(s, group)
			}
			s.Unlock()
			n.waiting[i] = n.waiting[i][:0]
		}
	}
	numbers, n.numbers, n.long = n.numbers, n.numbers[:0], n.long[:0]
	return numbers
}

func (n *numberer) lookUp(s *shard, group []waitingText) {
	const fewSlots = 16
	if len(s.long) > 0 {
		n.touched += s.warm(group)
	} else if len(s.slots) > fewSlots {
		group = s.probe(s.probe(group, 0, n.numbers), 1, n.numbers)
	}
	for i := range group {
		w := &group[i]
		at := s.slotOf(w.key, w.hash, n.long)
		number := at.number
		if number == 0 {
			number = n.vocabulary.insert(s, at, w.key, n.long)
		}
		if n.numbers[w.key.number] = number - 1; w.key.tail < isLong {
			n.recent[uint8(w.hash)] = slot{w.key.head, w.key.tail, number}
		}
	}
}

// probe looks for short texts in one slot each, and returns those that it did not find. It has no branch that
// depends on a slot, so the processor waits for many at once.
func (s *shard) probe(group []waitingText, step uint32, numbers []int32) []waitingText {
	var found [groupTexts]slot
	slots, mask, left := s.slots, uint32(len(s.slots)-1), 0
	for i := range group {
		found[i] = slots[(group[i].hash+step)&mask]
	}
	for i, w := range group {
		at, missed := &found[i], 0
		if (at.head^w.key.head)|uint64(at.tail^w.key.tail)|uint64(uint32(at.number-1)>>31) != 0 {
			missed = 1
		}
		numbers[w.key.number], group[left] = at.number-1, w
		left += missed
	}
	return group[:left]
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
