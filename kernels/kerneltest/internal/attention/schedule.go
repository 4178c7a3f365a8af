package attention

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func schedulesAppend(r *rig.Rig) {
	batch := kernels.Batch{Queries: rig.Slots([]int{0, 1, 129, 0, 570}, 0, 0), Mask: kernels.Mask{Causal: true, Targets: []int32{0, 1, 9, 0, 70}}}
	capacity := kernels.Capacity{Sequences: 5, Queries: 700, Keys: 700, Spans: 2, Backward: true}
	alone, err := r.Device.AppendSchedule(nil, capacity, batch)
	r.OK(err)
	after, err := r.Device.AppendSchedule([]int32{-7}, capacity, batch)
	if r.OK(err) && !slices.Equal(after, append([]int32{-7}, alone...)) {
		r.Failf("AppendSchedule gave %v alone and %v after -7", alone, after)
	}
	l := attentionList{List: &rig.List{Random: r.Random}}
	for i := range 400 {
		l.backward = i%2 == 0
		c := l.anyCase(l.UpTo(20), 1<<r.Random.IntN(11))
		batch, cacheRows := c.drawBatch(r)
		capacity := c.capacityFor(batch, cacheRows)
		capacity.Backward = l.backward
		schedule, err := r.Device.AppendSchedule(nil, capacity, batch)
		if most := r.Device.ScheduleLen(capacity); err != nil || len(schedule) > most {
			r.Failf("%v, lengths %v, keys %v, %+v: got %d elements and %v, and ScheduleLen is %d", c, c.lengths, c.keys, capacity, len(schedule), err, most)
			return
		}
	}
}
