package layers

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

const (
	// mostScores bounds the scores that a Softmax holds at once, unless leastChunk tokens have more.
	mostScores = 1 << 25
	leastChunk = 16
)

// Candidates are the rows of a table among which every token of a batch must find its positive:
// all of them for a full softmax, or the batch's own positives for in-batch negatives.
type Candidates struct {
	Rows *graph.Value // I32 [1, n]: what a Softmax looks up

	rows             *graph.Value // the input, which stays when Rows is localised
	offsets, targets *graph.Value
	counts           *graph.Value // the live tokens of the batch, then those of each chunk
	chunk            int          // tokens that are scored at once
}

// NewCandidates declares the inputs for at most so many tokens and candidates.
func NewCandidates(b *graph.Builder, tokens, candidates int) *Candidates {
	return newCandidates(b, tokens, candidates, graph.Capacity(mostScores/max(candidates, 1)+1)/2)
}

func newCandidates(b *graph.Builder, tokens, candidates, chunk int) *Candidates {
	c := &Candidates{chunk: min(max(chunk, leastChunk), max(tokens, 1))}
	c.counts = b.Input("softmax counts", kernels.I32, 1+number.CeilDiv(tokens, c.chunk))
	c.targets = b.Input("softmax targets", kernels.I32, tokens)
	c.rows = b.Input("candidates", kernels.I32, candidates)
	c.offsets = b.Input("candidate offsets", kernels.F32, candidates)
	c.Rows = c.rows
	return c
}

// Fill sets the candidates, which must be distinct and rising, and each live token's positive:
// one of them, or a negative number for a token that adds nothing. logQ, if not nil, is taken off
// each candidate's logits, to correct for how likely it was to be a candidate.
func (c *Candidates) Fill(plan *graph.Plan, rows []int32, logQ []float32, positives []int32) error {
	if len(rows) > c.rows.Cols || len(positives) > c.targets.Cols || logQ != nil && len(logQ) != len(rows) {
		return invalidf("%d candidates, %d corrections and %d tokens do not fit a plan for %d candidates and %d tokens",
			len(rows), len(logQ), len(positives), c.rows.Cols, c.targets.Cols)
	}
	ids, offsets := graph.Fill[int32](plan, c.rows, c.rows.Cols), graph.Fill[float32](plan, c.offsets, c.rows.Cols)
	for i := range ids {
		switch {
		case i >= len(rows): // reads as zeros, and is hidden
			ids[i], offsets[i] = -1, float32(math.Inf(-1))
		case i > 0 && rows[i] <= rows[i-1]:
			return invalidf("the candidates must rise, and %d follows %d", rows[i], rows[i-1])
		case logQ != nil:
			ids[i], offsets[i] = rows[i], -logQ[i]
		default:
			ids[i], offsets[i] = rows[i], 0
		}
	}
	targets := graph.Fill[int32](plan, c.targets, len(positives))
	for token, positive := range positives {
		column, found := slices.BinarySearch(rows, positive)
		if positive < 0 {
			column = -1
		} else if !found {
			return invalidf("the positive of token %d, row %d, is not a candidate", token, positive)
		}
		targets[token] = int32(column)
	}
	counts := graph.Fill[int32](plan, c.counts, c.counts.Cols)
	counts[0] = int32(len(positives))
	for i := range counts[1:] {
		counts[1+i] = int32(min(max(len(positives)-i*c.chunk, 0), c.chunk))
	}
	return nil
}

// InBatch returns the distinct positives of a batch as candidates, with the logarithm of each one's
// chance to be in a batch of this size. share gives a row's part of all the positives of the training
// data, which must not be 0. Negative numbers among positives are left out.
func InBatch(positives []int32, share func(row int32) float64) (rows []int32, logQ []float32) {
	rows = slices.DeleteFunc(slices.Clone(positives), func(row int32) bool { return row < 0 })
	draws := float64(len(rows))
	slices.Sort(rows)
	rows = slices.Compact(rows)
	logQ = make([]float32, len(rows))
	for i, row := range rows {
		logQ[i] = float32(math.Log(-math.Expm1(draws * math.Log1p(-min(share(row), 1))))) // 1 − (1 − share)^draws
	}
	return rows, logQ
}

// Softmax is the mean cross-entropy of each token's positive among [Candidates], with the logits
// of [kernels.SampledSoftmax]. It scores the tokens in chunks, so that its memory does not grow with
// tokens × candidates. It must be the value that the graph is differentiated from.
type Softmax struct {
	Table       *Param
	Temperature float32
}

// Forward returns the loss, F32 [1, 1].
func (s Softmax) Forward(b *graph.Builder, queries *graph.Value, c *Candidates) *graph.Value {
	units := Norm{Kind: kernels.UnitNorm, Eps: 1e-6}.Forward(b, s.lookUp(b, c.Rows), nil, nil).Value
	if queries.Cols != units.Cols || queries.Rows != c.targets.Cols {
		b.Failf("queries %v do not agree with %d tokens and candidates %v", queries.Shape, c.targets.Cols, units.Shape)
	}
	chunk := graph.Shape{Type: kernels.F32, Rows: c.chunk, Cols: units.Rows}
	op := softmaxOp{
		Candidates: c, temperature: s.Temperature, queries: queries, units: units,
		loss: b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: 1}), dQueries: b.New(queries.Shape), dUnits: b.New(units.Shape),
		scores: b.New(chunk), dScores: b.New(graph.Shape{Type: b.Float(), Rows: chunk.Rows, Cols: chunk.Cols}),
		unitSums: b.New(graph.Shape{Type: kernels.F32, Rows: units.Rows, Cols: units.Cols}),
	}
	b.Apply(graph.Op{
		Name: "softmax", In: list{queries, units, c.offsets, c.targets, c.counts}, Wrt: list{queries, units},
		Out:      list{op.loss, op.dQueries, op.dUnits, op.scores, op.dScores, op.unitSums},
		Launch:   op.launch,
		Backward: func(list) list { return list{op.dQueries, op.dUnits} },
	})
	return op.loss
}

func (s Softmax) lookUp(b *graph.Builder, ids *graph.Value) *graph.Value {
	table := s.Table.in(b)
	out := b.New(graph.Shape{Type: b.Float(), Rows: ids.Cols, Cols: table.Cols})
	args := func(f *graph.Frame, out kernels.Tensor) kernels.Embed {
		return kernels.Embed{Items: kernels.Lookup{Table: f.Tensor(table), IDs: f.Tensor(ids)}, Scale: 1, Out: out}
	}
	b.Apply(graph.Op{
		Name: "look up", In: list{table, ids}, Out: list{out}, Wrt: list{table},
		Launch: func(f *graph.Frame) error { return f.Device.Embed(args(f, f.Tensor(out))) },
		Backward: func(dOut list) list {
			dTable := list{b.Effect(table)}
			b.Apply(graph.Op{Name: "look up backward", In: list{dOut[0], table, ids, s.Table.dComputed}, Out: dTable, Launch: func(f *graph.Frame) error {
				return f.Device.EmbedBackward(kernels.EmbedBackward{Embed: args(f, kernels.Tensor{}), DOut: f.Tensor(dOut[0]), DItems: s.Table.gradient(f)})
			}})
			return dTable
		},
	})
	return out
}

// softmaxOp computes the loss and both gradients together, so that no score is computed twice.
type softmaxOp struct {
	*Candidates
	temperature               float32
	queries, units            *graph.Value
	loss, dQueries, dUnits    *graph.Value
	scores, dScores, unitSums *graph.Value // working memory
}

func (o softmaxOp) launch(f *graph.Frame) error {
	device, units, sums, loss, counts := f.Device, f.Tensor(o.units), f.Tensor(o.unitSums), f.Tensor(o.loss), f.Tensor(o.counts)
	err := cmp.Or(device.Zero(kernels.Zero{X: loss}), device.Zero(kernels.Zero{X: sums}))
	for first := 0; first < o.queries.Rows && err == nil; first += o.chunk {
		rows, live := min(o.chunk, o.queries.Rows-first), counts.SliceCols(1+first/o.chunk, 1)
		queries, dQueries := f.Tensor(o.queries).SliceRows(first, rows), f.Tensor(o.dQueries).SliceRows(first, rows)
		scores, dScores := f.Tensor(o.scores).SliceRows(0, rows), f.Tensor(o.dScores).SliceRows(0, rows)
		err = cmp.Or(
			device.MatMul(kernels.MatMul{Layout: kernels.NT, A: queries, B: units, C: scores, Live: live}),
			device.CrossEntropy(kernels.CrossEntropy{
				Scores: scores, Offsets: f.Tensor(o.offsets), Targets: f.Tensor(o.targets).SliceCols(first, rows), Temperature: o.temperature,
				Live: live, Total: counts.SliceCols(0, 1), Loss: loss, DScores: dScores,
			}),
			device.MatMul(kernels.MatMul{Layout: kernels.NN, A: dScores, B: units, C: dQueries, Live: live}),
			device.MatMul(kernels.MatMul{Layout: kernels.TN, A: dScores, B: queries, C: sums, Live: live}),
		)
	}
	if err != nil {
		return err
	}
	return device.Copy(kernels.Copy{From: sums, To: f.Tensor(o.dUnits)})
}
