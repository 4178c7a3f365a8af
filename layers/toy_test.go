package layers

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/layers/graph"
)

const toyDim, toyTokens, toyNegatives = 12, 64, 3

// toyToken predicts positive from item. The key draws its negatives.
type toyToken struct {
	item, positive int32
	key            int64
}

func toyBatch(seed uint64, tokens, items int) []toyToken {
	random, batch := rand.New(rand.NewPCG(seed, 0)), make([]toyToken, tokens)
	for i := range batch {
		batch[i] = toyToken{random.Int32N(int32(items)), random.Int32N(int32(items)), random.Int64()}
	}
	return batch
}

// toy is a small model with a tied table. Its parameters are the items, a position, a weight and a bias.
type toy struct {
	*Trainable
	t                *testing.T
	device           kernels.Device
	arena            *graph.Arena
	params           []*Param
	items, negatives int
	// candidates, if set, replace the sampled negatives.
	candidates []int32
	logQ       []float32
	bags       *BagTable // if set, it stands for the items
}

func newToy(t *testing.T, device kernels.Device, items int, adjust func(o *TrainOptions, params []*Param), more ...*Param) *toy {
	params := []*Param{
		NewMatrix("items", Width(items), Width(toyDim), Normal(0.3)), NewMatrix("positions", Width(1), Width(toyDim), Normal(0.1)),
		NewMatrix("weight", Width(toyDim), Width(toyDim), Normal(0.3)), NewVector("bias", toyDim, Normal(0.1)),
	}
	params = append(params, more...)
	options := TrainOptions{Table: params[0]}
	adjust(&options, params)
	m := &toy{Trainable: testkit.Must(NewTrainable(device, params, options))(t), t: t, device: device, arena: graph.NewArena(device), params: params, items: items, negatives: toyNegatives}
	for i, p := range params {
		testkit.Check(t, m.Set(p, p.Draw(rand.New(rand.NewPCG(7, uint64(i))))))
	}
	return m
}

func denseTable(*TrainOptions, []*Param)          {}
func sparseTableOnly(o *TrainOptions, _ []*Param) { o.Sparse = true }

// eachTable runs a test with AdamW and with Adagrad for the table.
func eachTable(t *testing.T, run func(t *testing.T, table func(*TrainOptions, []*Param))) {
	t.Run("dense", func(t *testing.T) { run(t, denseTable) })
	t.Run("sparse", func(t *testing.T) { run(t, sparseTableOnly) })
}

func (m *toy) reserve(tokens int) {
	testkit.Must(m.Reserve(tokens*(2+m.negatives) + len(m.candidates)))(m.t)
}

// backward adds the gradients of a part of a batch, and returns its loss.
func (m *toy) backward(part []toyToken) float32 {
	b := graph.NewBuilder(m.device.Info())
	inputs := Tokens{
		Live: b.Input("live", kernels.I32, 1), Items: b.Input("items in", kernels.I32, toyTokens),
		Positions: b.Input("positions in", kernels.I32, toyTokens), Keys: b.Input("keys", kernels.I64, toyTokens),
	}
	positivesIn := b.Input("positives", kernels.I32, toyTokens)
	tokens, positives := inputs, positivesIn
	negatives := UniformNegatives{PerToken: m.negatives, Count: m.items}.Forward(b, tokens)
	candidates := newCandidates(b, toyTokens, len(m.candidates)+3, 24)
	if m.candidates == nil {
		m.Localize(b, tokens.Live, &tokens.Items, &positives, &negatives)
	} else {
		m.Localize(b, tokens.Live, &tokens.Items)
		m.Localize(b, nil, &candidates.Rows)
	}
	table := m.params[0]
	if m.bags != nil {
		table = m.bags.Forward(b, nil)
	}
	embedding, linear := Embedding{Items: table, Positions: m.params[1], Scale: 1}, Linear{Weight: m.params[2], Bias: m.params[3]}
	queries := linear.Forward(b, Operand{Value: embedding.Forward(b, tokens)}, nil)
	var loss *graph.Value
	if m.candidates == nil {
		loss = SampledSoftmax{Table: table, Temperature: 0.5}.Forward(b, queries, positives, negatives)
	} else {
		loss = Softmax{Table: table, Temperature: 0.5}.Forward(b, queries, candidates)
	}
	b.Output(loss)
	b.Backward(loss)
	plan := testkit.Must(b.Lower(m.arena))(m.t)
	defer plan.Free()

	graph.Fill[int32](plan, inputs.Live, 1)[0] = int32(len(part))
	graph.Fill[int32](plan, inputs.Positions, len(part))
	items, targets := graph.Fill[int32](plan, inputs.Items, len(part)), graph.Fill[int32](plan, positivesIn, len(part))
	for i, token := range part {
		items[i], targets[i], graph.Fill[int64](plan, inputs.Keys, len(part))[i] = token.item, token.positive, token.key
	}
	if m.candidates != nil {
		testkit.Check(m.t, candidates.Fill(plan, m.candidates, m.logQ, targets))
	}
	testkit.Check(m.t, m.Weigh(len(part), len(slices.DeleteFunc(slices.Clone(targets), func(id int32) bool { return id < 0 }))))
	testkit.Check(m.t, plan.Start())
	testkit.Check(m.t, plan.Download())
	return graph.Row[float32](plan, loss, 0)[0]
}

// toyUpdate has so large an Eps that a step is smooth in the gradient, and shows its scale.
func toyUpdate(step int64) Update {
	return Update{AdamW: AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 0.1, WeightDecay: 0.1}, Step: step, Rate: 0.1, SparseRate: 0.05, Guard: true}
}

// step trains on the parts of a batch, and returns the gradient's norm.
func (m *toy) step(u Update, parts ...[]toyToken) float32 {
	m.reserve(toyTokens)
	for _, part := range parts {
		m.backward(part)
	}
	testkit.Check(m.t, m.Update(u))
	return testkit.Must(m.Norm())(m.t)
}

func (m *toy) each(read func(*Param) ([]float32, error)) (all []float32) {
	for _, p := range m.params {
		all = append(all, testkit.Must(read(p))(m.t)...)
	}
	return all
}

// state is every weight and moment.
func (m *toy) state() []float32 {
	return append(m.each(m.Values), m.each(func(p *Param) ([]float32, error) {
		moments, err := m.Moments(p)
		return slices.Concat(moments["mean"], moments["variance"], moments["squares"]), err
	})...)
}

func (m *toy) expectNear(what string, got, want []float32) {
	m.t.Helper()
	if _, relative := testkit.Errors(got, want); !(relative <= kerneltest.Bound(m.device, 1e-5, 2e-2)) {
		m.t.Errorf("%s: the relative error is %.3g", what, relative)
	}
}
