package shop

import (
	"fmt"
	"math"
	"math/rand/v2"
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

// launches holds one more product for each hobby, and how many days before the log's end it went on sale.
var launches = []struct {
	name string
	age  float64
}{
	{"Cold brew bottle", 2}, {"Pizza stone", 58}, {"Sun hat", 26}, {"Hammock", 5},
	{"Hydration vest", 75}, {"Bike computer", 41}, {"Drip irrigation kit", 11}, {"Cherry stoner", 18},
	{"Brush pens", 120}, {"Instant film", 97}, {"Loop pedal", 140}, {"Live album", 1},
}

// lasts says in about how many days a consumable runs out.
var lasts = map[string]float64{
	"Coffee beans": 14, "Paper filters": 30, "Descaler": 60, "Bread flour": 12, "Dried yeast": 28,
	"Wool socks": 60, "Boot wax": 50, "Gas canister": 21, "Energy gels": 14, "Blister plasters": 35,
	"Inner tubes": 30, "Chain oil": 45, "Potting compost": 25, "Tomato feed": 21, "Preserving sugar": 18,
	"Glass jars": 28, "Pickling vinegar": 25, "Sketchbook": 35, "Watercolour paper": 21, "Instant film": 14,
	"Guitar picks": 40, "Guitar strings": 28, "Inner sleeves": 40,
}

// product is a hobby's launch when its step is productsPerHobby.
type product struct{ hobby, step int }

func (p product) name() string {
	if p.step == productsPerHobby {
		return launches[p.hobby].name
	}
	return hobbies[p.hobby][p.step]
}

func (p product) bought(user string, at time.Time) dataset.Event {
	return dataset.Event{User: user, Item: fmt.Sprintf("%02d%02d", p.hobby+1, p.step+1), Label: p.name(), Time: at}
}

// burst is a spell in which a product catches the eye, after its launch, a review or a price cut.
type burst struct {
	product
	start, halfLife float64 // in days
	peak            float64 // the chance that a customer takes it on the first day
}

func (b burst) pull(day float64) float64 {
	if day < b.start {
		return 0
	}
	return b.peak * math.Exp2((b.start-day)/b.halfLife)
}

func newBursts(random *rand.Rand) []burst {
	var bursts []burst
	for hobby, launch := range launches {
		p, start := product{hobby, productsPerHobby}, days-launch.age
		bursts = append(bursts, burst{p, start, 5, 0.12}, burst{p, start, 90, 0.005})
	}
	for start := 0.0; start < days; start += 1 + 6*random.Float64() {
		p := product{random.IntN(len(hobbies)), random.IntN(productsPerHobby)}
		bursts = append(bursts, burst{p, start, 1.5 + 3*random.Float64(), 0.05 + 0.15*random.Float64()})
	}
	return bursts
}
