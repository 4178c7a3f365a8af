package model_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/train"
)

// product is what a test's catalogue says of an item.
type product struct {
	price float64 // NaN if missing
	kind  string
	tags  []string
}

// store is a model with a catalogue.
type store struct {
	*model.Snapshot
	ids      []string
	products map[string]product
}

// stocked gives a model's items, and 700 new ones, random attributes. Nearly all are of one kind, so that a diverse list takes several searches.
func stocked(t testing.TB, snapshot *model.Snapshot) store {
	random, s := rand.New(rand.NewPCG(3, 0)), store{ids: slices.Clone(inside.File(snapshot).Vocabulary.IDs), products: map[string]product{}}
	for i := range 700 {
		s.ids = append(s.ids, fmt.Sprint("unsold", i))
	}
	columns := []dataset.Attribute{{Name: "price"}, {Name: "kind"}, {Name: "tags"}}
	for _, id := range s.ids {
		p, price := product{float64(random.IntN(1000)), "common", []string{"a", "b", "c", "d"}[random.IntN(5):]}, ""
		if random.IntN(25) == 0 {
			p.kind = []string{"", "x", "y", "z", "w", "v"}[random.IntN(6)]
		}
		if p.tags = p.tags[:min(len(p.tags), 2)]; random.IntN(10) == 0 {
			p.price = math.NaN()
		} else {
			price = fmt.Sprint(p.price)
		}
		s.products[id] = p
		for i, cell := range []string{price, p.kind, strings.Join(p.tags, "|")} {
			columns[i].Cells = append(columns[i].Cells, cell)
		}
	}
	s.Snapshot = testkit.Must(train.UpdateCatalogue(snapshot, &dataset.Catalogue{Items: s.ids, Columns: columns}, train.UpdateOptions{}))(t)
	return s
}

// ruled is a request with random rules, and the same rules as Go.
type ruled struct {
	model.Request
	passes func(product) bool
	odds   func(product) float64
}

func drawCondition(random *rand.Rand) (string, func(product) bool) {
	limit, tag := math.Floor(math.Exp(7*random.Float64()))-1, string(rune('a'+random.IntN(4)))
	switch random.IntN(4) {
	case 0:
		return fmt.Sprint("price < ", limit), func(p product) bool { return p.price < limit }
	case 1:
		return fmt.Sprintf("kind != 'common' || price == %v", limit), func(p product) bool { return p.kind != "common" || p.price == limit }
	}
	return fmt.Sprintf("!(price < %v) && %q not in tags", limit, tag), func(p product) bool { return !(p.price < limit) && !slices.Contains(p.tags, tag) }
}

func (s store) drawRules(random *rand.Rand, request model.Request) ruled {
	r := ruled{request, func(product) bool { return true }, func(product) float64 { return 1 }}
	if r.Top = []int{1, 10, 40, 2000}[random.IntN(4)]; random.IntN(4) > 0 {
		r.Where, r.passes = drawCondition(random)
	}
	for range []int{0, 0, 1, 3, 16}[random.IntN(5)] {
		where, meets := drawCondition(random)
		by, before := math.Exp(2*random.NormFloat64()), r.odds
		r.Boost = append(r.Boost, model.Boost{Where: where, By: by})
		r.odds = func(p product) float64 { return before(p) * map[bool]float64{true: by, false: 1}[meets(p)] }
	}
	if random.IntN(2) == 0 {
		r.Diversify = model.Diversify{By: []string{"kind", "tags", "price"}[random.IntN(3)], Max: 1 + random.IntN(3)}
	}
	for range random.IntN(3) * 20 {
		r.Exclude = append(r.Exclude, s.ids[random.IntN(len(s.ids))])
	}
	for range []int{0, 0, 0, 12, 600}[random.IntN(5)] {
		r.Allow = append(r.Allow, s.ids[random.IntN(len(s.ids))])
	}
	return r
}

// groups are those that an item counts towards under a request's Diversify.
func (r ruled) groups(p product) []string {
	switch {
	case r.Diversify.By == "kind" && p.kind != "":
		return []string{p.kind}
	case r.Diversify.By == "price" && !math.IsNaN(p.price):
		return []string{fmt.Sprint(p.price)}
	case r.Diversify.By == "tags":
		return p.tags
	}
	return nil
}

// check walks down a reply beside the whole ranking without rules. Each place must have the best item that is still eligible, or a near tie.
func (s store) check(t *testing.T, r ruled, got model.Reply, whole []model.Scored, perLogit, bound float64) {
	t.Helper()
	var left []model.Scored
	for _, item := range whole {
		if p := s.products[item.Item]; r.passes(p) && !slices.Contains(r.Exclude, item.Item) && (r.Allow == nil || slices.Contains(r.Allow, item.Item)) {
			item.Score += float32(perLogit * math.Log(r.odds(p)))
			left = append(left, item)
		}
	}
	slices.SortStableFunc(left, func(a, b model.Scored) int { return cmp.Compare(b.Score, a.Score) })
	counts, near := map[string]int{}, func(a, b float32) bool { return math.Abs(float64(a-b)) <= bound }
	for place, item := range got.Items {
		at := slices.IndexFunc(left, func(other model.Scored) bool { return other.Item == item.Item })
		if at < 0 || !near(left[at].Score, left[0].Score) || got.Fallback == "" && !near(item.Score, left[at].Score) {
			t.Fatalf("place %d has %+v, and the best left are %v\n%+v", place, item, left[:min(len(left), 3)], r.Request)
		}
		if terms := item.Terms; terms != nil && (!near(terms.Boost, float32(perLogit*math.Log(r.odds(s.products[item.Item])))) || !near(terms.Sequence, left[at].Terms.Sequence)) {
			t.Fatalf("place %d has the terms %+v, and without rules %+v", place, terms, left[at].Terms)
		}
		left = slices.Delete(left, at, at+1)
		for _, group := range r.groups(s.products[item.Item]) {
			if counts[group]++; counts[group] == r.Diversify.Max {
				left = slices.DeleteFunc(left, func(other model.Scored) bool { return slices.Contains(r.groups(s.products[other.Item]), group) })
			}
		}
	}
	if got.Err != nil || len(got.Items) > r.Top || len(got.Items) < r.Top && len(left) > 0 {
		t.Fatalf("got %d items of %d, and %d more are eligible: %v\n%+v", len(got.Items), r.Top, len(left), got.Err, r.Request)
	}
}

// onEveryPath also takes the CPU down the paths that the host has for a GPU.
func onEveryPath(t *testing.T, run func(t *testing.T, device kernels.Device)) {
	testenv.Devices(t, run)
	t.Run("as a GPU", func(t *testing.T) {
		device := cpu.New()
		testkit.CloseLater(t, device)
		run(t, &kerneltest.Spy{Device: device, ClaimGPU: true})
	})
}

func TestRulesEqualBruteForce(t *testing.T) {
	plain, blended := stocked(t, trained(t, smallConfig(t), true)), stocked(t, testkit.Must(blendedShop())(t))
	asked := shopRequests(3)
	for _, request := range asked {
		request.Seen = model.SeenDrop
		asked = append(asked, request)
	}
	onEveryPath(t, func(t *testing.T, device kernels.Device) {
		for _, c := range []struct {
			store
			requests        []model.Request
			perLogit, scale float64
		}{
			{plain, []model.Request{{History: randomHistory(1, 5), Explain: true, User: "u"}, {History: randomHistory(2, 90), Seen: model.SeenKeep}}, float64(plain.Describe().Config.Temperature), 1},
			{blended, asked, 1, float64(inside.File(blended.Snapshot).Blend.Keep.Served.Sequence())},
		} {
			m := testkit.Must(c.Open(model.Options{Backend: device, CacheBytes: 1 << 20}))(t)
			random := rand.New(rand.NewPCG(1, 0))
			rules, requests := make([]ruled, 120), make([]model.Request, 120)
			for i := range rules {
				rules[i] = c.drawRules(random, c.requests[i%len(c.requests)])
				requests[i] = rules[i].Request
			}
			all := slices.Clone(c.requests)
			for i := range all {
				all[i].Top = len(c.ids)
			}
			whole := testkit.Must(m.RecommendBatch(t.Context(), all))(t)
			for i, got := range testkit.Must(m.RecommendBatch(t.Context(), requests))(t) {
				c.check(t, rules[i], got, whole[i%len(all)].Items, c.perLogit, max(c.scale, 1)*kerneltest.Bound(device, 1e-4, 2e-2))
			}
			testkit.Check(t, m.Close())
		}
	})
}

func TestRulesApplyToTheFallback(t *testing.T) {
	for _, s := range []store{stocked(t, trained(t, smallConfig(t), true)), stocked(t, testkit.Must(blendedShop())(t))} {
		m, file := testkit.Must(s.Open(model.Options{Device: "cpu"}))(t), inside.File(s.Snapshot)
		testkit.CloseLater(t, m)
		whole := make([]model.Scored, len(s.ids))
		for item, id := range s.ids {
			whole[item] = model.Scored{Item: id, Score: float32(math.Log1p(float64(file.Vocabulary.Counts[item])))}
		}
		if b := file.Blend; b != nil {
			for item, trend := range b.Fallback.Served.Trends(file.BlendItems()) {
				whole[item].Score = trend
			}
		}
		random := rand.New(rand.NewPCG(2, 0))
		for range 100 {
			r := s.drawRules(random, model.Request{History: untimed("a stranger's")})
			got := testkit.Must(m.Recommend(t.Context(), r.Request))(t)
			if s.check(t, r, got, whole, 1, 1e-4); got.Fallback == "" {
				t.Fatal("there was no fallback")
			}
		}
	}
}

func TestSimilarEqualsBruteForce(t *testing.T) {
	s := stocked(t, testkit.Must(blendedShop())(t))
	known, vectors, err := s.ItemVectors()
	testkit.Check(t, err)
	dim := len(vectors) / len(known)
	random := rand.New(rand.NewPCG(4, 0))
	var rules []ruled
	var requests []model.Request
	var wholes [][]model.Scored
	for range 80 {
		sum, request := make([]float64, dim), model.Request{Items: []string{"no such item", "unsold3"}, Explain: true}
		for _, i := range random.Perm(len(known))[:[]int{1, 1, 3, 40}[random.IntN(4)]] {
			request.Items = append(request.Items, known[i], known[i])
			for col := range sum {
				sum[col] += float64(vectors[i*dim+col])
			}
		}
		var whole []model.Scored
		for _, id := range s.ids {
			var dot, squares float64
			for col, i := 0, slices.Index(known, id); col < dim; col++ {
				if squares += sum[col] * sum[col]; i >= 0 {
					dot += sum[col] * float64(vectors[i*dim+col])
				}
			}
			if cosine := float32(dot / math.Sqrt(squares)); !slices.Contains(request.Items, id) {
				whole = append(whole, model.Scored{Item: id, Score: cosine, Terms: &model.Terms{Sequence: cosine}})
			}
		}
		r := s.drawRules(random, request)
		rules, requests, wholes = append(rules, r), append(requests, r.Request), append(wholes, whole)
	}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m := open(t, s.Snapshot, device)
		for i, got := range append(testkit.Must(m.SimilarBatch(t.Context(), requests[:79]))(t), testkit.Must(m.Similar(t.Context(), requests[79]))(t)) {
			if s.check(t, rules[i], got, wholes[i], float64(s.Describe().Config.Temperature), kerneltest.Bound(device, 1e-4, 2e-2)); !slices.Equal(got.Unknown, []string{"no such item"}) {
				t.Fatalf("%v are unknown", got.Unknown)
			}
		}
		trending := testkit.Must(m.Recommend(t.Context(), model.Request{Top: 3, Exclude: []string{"new0"}}))(t)
		if got := testkit.Must(m.Similar(t.Context(), model.Request{Items: []string{"new0"}, Top: 3}))(t); !reflect.DeepEqual(got, trending) {
			t.Errorf("an item without a vector got %+v, want %+v", got, trending)
		}
		_, err := m.Similar(t.Context(), model.Request{History: untimed(known[0])})
		refusedField(t, err, "items", "missing")
	})
}

// counter counts the bytes that are sent to a device.
type counter struct {
	kernels.Device
	sent int
}

func (c *counter) Write(dst kernels.Buffer, offset int, src []byte) error {
	c.sent += len(src)
	return c.Device.Write(dst, offset, src)
}

func TestMasksStayOnTheDeviceUntilItsPoolIsFull(t *testing.T) {
	s := stocked(t, trained(t, smallConfig(t), true))
	device := &counter{Device: cpu.New()}
	testkit.CloseLater(t, device)
	m := subject{open(t, s.Snapshot, device), t, device}
	request := model.Request{History: randomHistory(1, 3), Where: "price > 500"}
	send := func() (int, model.Reply) {
		before := device.sent
		reply := m.ask(request)
		return device.sent - before, reply
	}
	first, want := send()
	second, _ := send()
	if maskBytes := len(s.ids) / 8; first-second < maskBytes {
		t.Errorf("the same request sent %d bytes and then %d, and its mask has %d", first, second, maskBytes)
	}
	many := make([]model.Request, 5000) // more masks than a pool holds
	for i := range many {
		many[i] = model.Request{History: request.History[:1], Allow: s.ids[300+i%600:][:20], Top: 1}
	}
	for i, reply := range testkit.Must(m.RecommendBatch(t.Context(), many))(t) {
		if len(reply.Items) != 1 || !slices.Contains(many[i].Allow, reply.Items[0].Item) {
			t.Fatalf("request %d got %+v", i, reply)
		}
	}
	if again, got := send(); again != first || !reflect.DeepEqual(got, want) {
		t.Errorf("after the pool was full it sent %d bytes, want %d, and got %v, want %v", again, first, got, want)
	}
}

func TestWhereItemHoldsForEveryRequestAndEveryReload(t *testing.T) {
	bare := trained(t, smallConfig(t), true)
	s := stocked(t, bare)
	options := model.Options{Device: "cpu", WhereItem: "price < 100"}
	_, err := bare.Open(options)
	kerneltest.Refused(t, err, "Options.WhereItem: at character 1")
	m := testkit.Must(s.Open(options))(t)
	testkit.CloseLater(t, m)
	kerneltest.Refused(t, m.Replace(bare), "no catalogue")
	cheap := func(where string) []string {
		return ids(testkit.Must(m.Recommend(t.Context(), model.Request{History: randomHistory(1, 3), Top: 2000, Where: where}))(t).Items)
	}
	all := cheap("")
	if len(all) < 50 || slices.ContainsFunc(all, func(id string) bool { return !(s.products[id].price < 100) }) || !slices.Equal(cheap("true || price > 100"), all) {
		t.Errorf("got %v", all)
	}
	dearer := &dataset.Catalogue{Items: all[:1], Columns: []dataset.Attribute{{Name: "price", Cells: []string{"100"}}}}
	testkit.Check(t, m.Replace(testkit.Must(train.UpdateCatalogue(s.Snapshot, dearer, train.UpdateOptions{}))(t)))
	if got := cheap("true || price > 100"); !slices.Equal(got, all[1:]) {
		t.Errorf("after a price rose got %v, want %v", got, all[1:])
	}
}

func TestScoreAppliesBoostsAndListsTheOtherRules(t *testing.T) {
	s := stocked(t, testkit.Must(blendedShop())(t))
	m := testkit.Must(s.Open(model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	request := shopRequests(2)[1]
	request.Boost = []model.Boost{{Where: "price < 500", By: 3}}
	want := testkit.Must(m.Recommend(t.Context(), request))(t)
	request.Where, request.Diversify.By = "false", "kind"
	got := testkit.Must(m.Score(t.Context(), request, ids(want.Items)))(t)
	if !(disagreement(t, got.Items, want.Items) <= 1e-4) || !slices.Equal(got.Ignored, []string{"diversify", "where"}) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRulesInJSON(t *testing.T) {
	const text = `{"history":[{"item":"i1"}],"where":"price < 20","boost":[{"where":"kind == 'x'","by":1.5}],"diversify":{"by":"kind","max":2}}`
	request := testkit.Must(model.ParseRequest([]byte(text)))(t)
	var again model.Request
	testkit.Check(t, json.Unmarshal(testkit.Must(json.Marshal(request))(t), &again))
	want := model.Request{History: untimed("i1"), Where: "price < 20", Boost: []model.Boost{{Where: "kind == 'x'", By: 1.5}}, Diversify: model.Diversify{By: "kind", Max: 2}}
	if !reflect.DeepEqual(request, want) || !reflect.DeepEqual(again, want) {
		t.Errorf("got %+v and then %+v", request, again)
	}
	m := testkit.Must(stocked(t, trained(t, smallConfig(t), true)).Open(model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	for fields, want := range map[string][2]string{
		`"where":"prise < 20"`:                        {"where", `at character 1: there is no column "prise"; the columns are price (number), kind (category), tags (tags)`},
		`"where":5`:                                   {"where", "expected a string"},
		`"boost":[{"where":"kind =","by":2}]`:         {"boost[0].where", "at character 6"},
		`"boost":[{"by":2}]`:                          {"boost[0].where", "missing"},
		`"boost":{"where":"true"}`:                    {"boost[0].by", "missing"},
		`"boost":[{"where":"true","by":0}]`:           {"boost[0].by", "use where"},
		`"boost":[{"where":"true","by":1e999}]`:       {"boost[0].by", "not a factor"},
		`"diversify":{"by":"brand"}`:                  {"diversify.by", "the columns are"},
		`"diversify":{"by":"kind","max":0}`:           {"diversify.max", "at least 1"},
		`"diversify":{}`:                              {"diversify.by", "missing"},
		`"where":"` + strings.Repeat(" ", 5000) + `"`: {"where", "the limit is 4096"},
		`"boost":[` + strings.Repeat(`{"where":"true","by":2},`, 16) + `{}]`: {"boost", "limit of 16"},
	} {
		request, err := model.ParseRequest([]byte(`{"history":["i1"],` + fields + `}`))
		if err == nil {
			_, err = m.Recommend(t.Context(), request)
		}
		refusedField(t, err, want[0], want[1])
	}
}
