package schedule

// A meeting is a step of a tile of keys. A single backward pass needs to know how many each tile of queries has, and
// a number for each. An entry keeps that in place of its first page, since there are no gradients with a cache.

// countsMeetings reports whether the schedule may serve a single pass.
func (p *planner) countsMeetings() bool { return p.capacity.Backward && p.plans(1<<pairs|1<<triples) }

// countMeetings takes the queries of the sequence whose keys were last planned. It counts from
// the side of the keys, which meet more than the queries know where a gap between runs was filled.
func (p *planner) countMeetings(queries []entry) {
	for i := range p.keys {
		for _, r := range &p.keys[i].runs {
			for ordinal := int(r.first); ordinal < int(r.end); ordinal++ {
				queries[len(queries)-1-ordinal].firstPage++
			}
		}
	}
}

// numberMeetings gives each tile of keys the number of its first, and returns how many there are.
func (p *planner) numberMeetings() (count int) {
	for i := range p.sides[1].entries {
		e := &p.sides[1].entries[i]
		e.firstPage = int32(count)
		count += int(e.steps())
	}
	return count
}
