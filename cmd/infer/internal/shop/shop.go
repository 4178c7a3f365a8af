// Package shop invents a shop's log. Customers take up hobbies and buy each
// one's products roughly in order, so what comes next depends on what came last.
package shop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

const productsPerHobby = 10

// hobbies lists products in the order in which a beginner needs them. Each even
// hobby tends to lead to the next one, and back.
var hobbies = [][productsPerHobby]string{
	{"Coffee beans", "Hand grinder", "Pour-over dripper", "Paper filters", "Gooseneck kettle", "Coffee scale", "Espresso machine", "Tamper", "Milk jug", "Descaler"},
	{"Bread flour", "Mixing bowl", "Dried yeast", "Loaf tin", "Dough scraper", "Sourdough starter", "Proofing basket", "Scoring blade", "Dutch oven", "Bread knife"},
	{"Hiking boots", "Wool socks", "Daypack", "Water bottle", "Trail map", "Compass", "Rain jacket", "Trekking poles", "Gaiters", "Boot wax"},
	{"Two-person tent", "Sleeping bag", "Sleeping mat", "Head torch", "Camping stove", "Gas canister", "Cook set", "Water filter", "Tarp", "Spare tent pegs"},
	{"Running shoes", "Running shorts", "Sports watch", "Reflective vest", "Foam roller", "Energy gels", "Race belt", "Blister plasters", "Racing shoes", "Medal hanger"},
	{"Road bike", "Helmet", "Bike lock", "Bike lights", "Track pump", "Inner tubes", "Tyre levers", "Chain oil", "Padded shorts", "Clip-in pedals"},
	{"Tomato seeds", "Seed trays", "Potting compost", "Watering can", "Trowel", "Clay pots", "Bamboo canes", "Garden twine", "Tomato feed", "Secateurs"},
	{"Jam pan", "Preserving sugar", "Glass jars", "Jar funnel", "Sugar thermometer", "Jar labels", "Muslin cloth", "Pickling vinegar", "Pickling spices", "Fermenting crock"},
	{"Sketchbook", "Pencil set", "Putty eraser", "Fineliner pens", "Watercolour set", "Sable brushes", "Watercolour paper", "Masking tape", "Easel", "Picture frame"},
	{"Mirrorless camera", "Memory card", "Camera bag", "Spare battery", "Portrait lens", "Lens cloth", "Tripod", "Polarising filter", "Flash", "Photo printer"},
	{"Acoustic guitar", "Guitar picks", "Clip-on tuner", "Chord book", "Capo", "Guitar strings", "Guitar stand", "Metronome", "Electric guitar", "Practice amp"},
	{"Turntable", "Bookshelf speakers", "Speaker cable", "Jazz record", "Record brush", "Inner sleeves", "Record crate", "Phono preamp", "Spare stylus", "Headphones"},
}

const customers = 700

var opening = time.Date(2025, time.January, 1, 9, 0, 0, 0, time.UTC)

type product struct{ hobby, step int }

func (p product) bought(user string, at time.Time) dataset.Event {
	id := fmt.Sprintf("%02d%02d", p.hobby+1, p.step+1)
	return dataset.Event{User: user, Item: id, Label: hobbies[p.hobby][p.step], Time: at}
}

// Events returns the same log on every call, in order of time.
func Events() []dataset.Event {
	random := rand.New(rand.NewPCG(2025, 1))
	var events []dataset.Event
	for customer := range customers {
		events = append(events, purchases(fmt.Sprintf("c%03d", customer+1), random)...)
	}
	slices.SortStableFunc(events, func(a, b dataset.Event) int { return a.Time.Compare(b.Time) })
	return events
}

func purchases(user string, random *rand.Rand) []dataset.Event {
	const (
		impulseChance = 0.10
		switchChance  = 0.12
		skipChance    = 0.25
	)
	minutes := func(most int) time.Duration { return time.Duration(1+random.IntN(most)) * time.Minute }
	const day = 24 * 60
	popularHobby := func() int { return min(random.IntN(len(hobbies)), random.IntN(len(hobbies)+4)) }

	var events []dataset.Event
	owned := map[product]bool{}
	reached := make([]int, len(hobbies))
	hobby, now := popularHobby(), opening.Add(minutes(120*day))
	for wanted := 4 + random.IntN(11); len(events) < wanted; {
		if reached[hobby] >= productsPerHobby || random.Float64() < switchChance {
			if hobby ^= 1; random.IntN(3) == 0 {
				hobby = popularHobby()
			}
			now = now.Add(minutes(20 * day))
		}
		next := product{hobby, reached[hobby]}
		if random.Float64() < impulseChance {
			next = product{popularHobby(), random.IntN(productsPerHobby)}
		} else if reached[hobby]++; random.Float64() < skipChance {
			continue
		}
		if next.step < productsPerHobby && !owned[next] {
			owned[next], now = true, now.Add(minutes(4*day))
			events = append(events, next.bought(user, now))
		}
	}
	return events
}

// Visit is a customer who is not in the log.
type Visit struct {
	Purchases []dataset.Event
	Now       time.Time
}

// Visits returns a few customers to recommend to.
func Visits() []Visit {
	var visits []Visit
	for _, products := range [][]product{
		{{0, 0}, {0, 1}, {0, 2}},
		{{2, 0}, {2, 2}, {3, 0}, {3, 1}},
		{{10, 0}, {10, 1}, {5, 0}, {5, 1}},
	} {
		visit := Visit{Now: opening.AddDate(0, 6, 0)}
		for _, p := range products {
			visit.Purchases = append(visit.Purchases, p.bought("", visit.Now))
			visit.Now = visit.Now.AddDate(0, 0, 2)
		}
		visits = append(visits, visit)
	}
	return visits
}
