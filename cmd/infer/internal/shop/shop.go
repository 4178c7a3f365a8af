// Package shop invents a shop's log. Customers take up hobbies and buy each one's products roughly in
// order, so what comes next depends on what came last. They also buy consumables again as they run out,
// and follow launches and fashions.
package shop

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

const (
	customers = 600
	days      = 181 // the first half of 2025
)

var opening = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

func date(day float64) time.Time { return opening.Add(time.Duration(day*24*60*60) * time.Second) }

// Events returns the same log on every call, in order of time.
func Events() []dataset.Event {
	random := rand.New(rand.NewPCG(2025, 1))
	bursts := newBursts(random)
	var events []dataset.Event
	for i := range customers {
		c := customer{Rand: random, owned: map[product]bool{}, reached: make([]int, len(hobbies))}
		c.hobby = c.popularHobby()
		for _, day := range c.shoppingTimes() {
			if p, ok := c.choose(day, bursts); ok {
				c.take(p, day)
				events = append(events, p.bought(fmt.Sprintf("c%03d", i+1), date(day)))
			}
		}
	}
	slices.SortStableFunc(events, func(a, b dataset.Event) int { return a.Time.Compare(b.Time) })
	return events
}

type customer struct {
	*rand.Rand
	hobby    int
	reached  []int // the next step in each hobby
	owned    map[product]bool
	supplies []supply
}

// supply is a consumable that a customer keeps in stock.
type supply struct {
	product
	lasts, runsOut float64
}

func (c *customer) chance(p float64) bool { return c.Float64() < p }

func (c *customer) around(median, spread float64) float64 {
	return median * math.Exp(spread*c.NormFloat64())
}

func (c *customer) popularHobby() int { return min(c.IntN(len(hobbies)), c.IntN(len(hobbies)+4)) }

// shoppingTimes returns days since the opening, in order. Two customers in five join later, and all stay.
func (c *customer) shoppingTimes() (times []float64) {
	gap := max(3, c.around(9, 0.5))
	day := c.Float64() * gap
	if c.chance(0.4) {
		day = c.Float64() * (days - 10)
	}
	for ; day < days; day += max(1, c.around(0.85*gap, 0.6)) {
		times = append(times, math.Floor(day)+(8+14*c.Float64())/24)
	}
	return times
}

func (c *customer) choose(day float64, bursts []burst) (product, bool) {
	const (
		restockChance = 0.45
		impulseChance = 0.08
		switchChance  = 0.10
		skipChance    = 0.20
	)
	for _, b := range bursts {
		if !c.owned[b.product] && c.chance(b.pull(day)) {
			return b.product, true
		}
	}
	for _, s := range c.supplies {
		if s.runsOut <= day && c.chance(restockChance) {
			return s.product, true
		}
	}
	for range productsPerHobby {
		if c.reached[c.hobby] == productsPerHobby || c.chance(switchChance) {
			if c.hobby ^= 1; c.IntN(3) == 0 {
				c.hobby = c.popularHobby()
			}
		}
		next := product{c.hobby, c.reached[c.hobby]}
		if c.chance(impulseChance) {
			next = product{c.popularHobby(), c.IntN(productsPerHobby)}
		} else if next.step == productsPerHobby {
			continue
		} else if c.reached[c.hobby]++; c.chance(skipChance) {
			continue
		}
		if !c.owned[next] {
			return next, true
		}
	}
	return product{}, false
}

func (c *customer) take(p product, day float64) {
	const loyalChance = 0.7
	if usual, consumable := lasts[p.name()]; consumable && !c.owned[p] && c.chance(loyalChance) {
		c.supplies = append(c.supplies, supply{product: p, lasts: c.around(usual, 0.25)})
	}
	c.owned[p] = true
	for i, s := range c.supplies {
		if s.product == p {
			c.supplies[i].runsOut = day + c.around(s.lasts, 0.15)
		}
	}
}

// Visit is a customer who is not in the log.
type Visit struct {
	Purchases []dataset.Event
	Now       time.Time
}

// Visits returns a few customers to recommend to, on the morning after the log ends. The last one's flour is
// about to run out.
func Visits() []Visit {
	type purchase struct{ hobby, step, daysAgo int }
	var visits []Visit
	for _, history := range [][]purchase{
		{{0, 0, 9}, {0, 1, 6}, {0, 2, 2}},
		{{2, 0, 27}, {2, 2, 19}, {3, 0, 11}, {3, 1, 4}},
		{{10, 0, 40}, {10, 1, 31}, {5, 0, 12}, {5, 1, 5}},
		{{1, 0, 48}, {1, 1, 42}, {1, 0, 35}, {1, 3, 29}, {1, 0, 24}, {1, 0, 13}},
	} {
		visit := Visit{Now: date(days).Add(9 * time.Hour)}
		for _, p := range history {
			visit.Purchases = append(visit.Purchases, product{p.hobby, p.step}.bought("", visit.Now.AddDate(0, 0, -p.daysAgo)))
		}
		visits = append(visits, visit)
	}
	return visits
}
