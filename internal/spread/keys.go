package spread

import (
	"runtime"
	"time"
)

// Keyed collects the values of some indices, apart for each core that will take them.
type Keyed[V any] struct{ shards [][]V }

// Add takes a value under a key that is not negative.
func (k *Keyed[V]) Add(key int32, value V) {
	const neighbours = 6 // 64 keys in a row go to one core, so that no two write to one cache line
	shard := &k.shards[int(key>>neighbours)&(len(k.shards)-1)]
	*shard = append(*shard, value)
}

// ByKey has all cores produce the values of each index below count, at about a cost each, and then consume them. The values of
// one key are consumed by one core at a time and in the order of their indices, so sums by key have the bits that one core gives them.
// Only the values of a few milliseconds' work are held.
func ByKey[V any](count int, each time.Duration, produce func(index int, values *Keyed[V]), consume func(values []V)) {
	const perTask, tasksPerCore, mostShards = 200 * time.Microsecond, 4, 64
	cores, size, shards := runtime.GOMAXPROCS(0), int(max(perTask/max(each, 1), 1)), 1
	for shards < min(2*cores, mostShards) {
		shards *= 2
	}
	tasks := make([]Keyed[V], min(tasksPerCore*cores, count/size+1))
	for task := range tasks {
		tasks[task].shards = make([][]V, shards)
	}
	for start := 0; start < count; start += size * len(tasks) {
		cost := each * time.Duration(min(count-start, size*len(tasks)))
		Ranges(len(tasks), cost, func(first, end int) {
			for index := start + first*size; index < min(start+end*size, count); index++ {
				produce(index, &tasks[(index-start)/size])
			}
		})
		Ranges(shards, cost, func(first, end int) {
			for shard := first; shard < end; shard++ {
				for _, task := range tasks {
					consume(task.shards[shard])
					task.shards[shard] = task.shards[shard][:0]
				}
			}
		})
	}
}
