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

type waitingText struct {
	key  slot // its number is the text's index
	hash uint32
}

func (n *numberer) add(text []byte) {
	key := n.vocabulary.keyOf(text, &n.long)
	hash := n.vocabulary.hash(key)
	if recent := &n.recent[uint8(hash)]; recent.head == key.head && recent.tail == key.tail && recent.number > 0 {
		n.numbers = append(n.numbers, recent.number-1)
		return
	}
	key.number = int32(len(n.numbers))
	waiting := &n.waiting[shardOf(hash)]
	*waiting, n.numbers = append(*waiting, waitingText{key, hash}), append(n.numbers, 0)
}

// appendNumbers hands over the numbers of the texts that were added since it was last called.
func (n *numberer) appendNumbers(numbers []int32) []int32 {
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
			for group := range slices.Chunk(n.waiting[i], 128) {
				n.lookUp(s, group)
			}
			s.Unlock()
			n.waiting[i] = n.waiting[i][:0]
		}
	}
	numbers = append(numbers, n.numbers...)
	n.numbers, n.long = n.numbers[:0], n.long[:0]
	return numbers
}

func (n *numberer) lookUp(s *shard, group []waitingText) {
	n.touched += s.warm(group)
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

// warm loads what the lookups will need, with no load waiting for another.
func (s *shard) warm(group []waitingText) (sum uint64) {
	slots, mask := s.slots, len(s.slots)-1
	for i := 0; i < len(group) && mask > 0; i++ {
		sum += slots[int(group[i].hash)&mask].head
	}
	for i := 0; i < len(group) && len(s.long) > 0; i++ {
		if at := slots[int(group[i].hash)&mask]; at.tail >= isLong {
			sum += uint64(s.long[at.head>>lengthBits])
		}
	}
	return sum
}
